"""The home screen: every run, and the free devices."""
