"""The program that runs in memory on each node: standard library only, Python 3.6 or later."""
