"""Watch distributed training on GPUs and Ascend NPUs from one terminal.

From Python, `runwatch.load("train.log")` returns the runs in saved logs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"
__all__ = ["Run", "load"]

if TYPE_CHECKING:
    from runwatch.api import Run, load
else:

    def __getattr__(name: str) -> object:
        """pandas is slow to import, and the command line does without it."""
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module("runwatch.api"), name)

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
