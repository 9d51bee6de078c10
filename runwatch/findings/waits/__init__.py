"""Who waits for whom: one graph for side evidence and for the timeouts in a log."""
