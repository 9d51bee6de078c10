"""The program that runs in memory on each node."""
