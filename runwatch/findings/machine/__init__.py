"""What the detectors of speed, memory, disks and hardware share."""
