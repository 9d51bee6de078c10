"""The search for the first cause among all that a run printed."""
