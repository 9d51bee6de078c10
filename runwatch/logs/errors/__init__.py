"""The built-in error signatures."""
