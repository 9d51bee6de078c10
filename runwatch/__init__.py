"""Watch distributed training on GPUs and Ascend NPUs from one terminal."""

__version__ = "0.1.0"
