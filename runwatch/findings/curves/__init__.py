"""The arithmetic that the detectors of loss, gradient and learning rate share."""
