"""A run against a baseline: the errors, the verdict, and where to look."""
