"""The Textual app: draws snapshots and turns keys into requests."""
