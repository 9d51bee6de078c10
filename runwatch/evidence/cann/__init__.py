"""The parts of reading CANN's own log, the plog."""
