"""Reach a host over SSH."""
