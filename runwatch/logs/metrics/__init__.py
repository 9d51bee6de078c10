"""Readers for the files in which a job keeps its figures apart from its text log."""
