"""Turn the bytes of a log into records."""
