"""Advice that fits a run: what is known of it, and the sentences that follow."""
