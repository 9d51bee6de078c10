"""Import the core at less cost than plain `import` statements would have."""

import gc
import os
from importlib import import_module

_BLAS_THREADS = "OPENBLAS_NUM_THREADS"
_LARGEST_BLOCK_BYTES = 8 << 20


def import_core() -> None:
    """Modules live to the end, so the collector need not walk them: not now, and not at exit."""
    _keep_freed_blocks()
    gc.disable()
    try:
        _import_numpy()
        import_module("runwatch.wiring")
        import_module("runwatch.findings.detector").detectors()
    finally:
        gc.freeze()
        gc.enable()


def _keep_freed_blocks() -> None:
    """glibc hands memory back between any two chunks of a log, unless it has freed a larger block.

    See the dynamic M_MMAP_THRESHOLD in mallopt(3).
    """
    bytes(_LARGEST_BLOCK_BYTES)


def _import_numpy() -> None:
    """Its OpenBLAS would start a spinning thread for each core, perhaps beside a training job."""
    if _BLAS_THREADS in os.environ:
        return
    os.environ[_BLAS_THREADS] = "1"
    try:
        import_module("numpy")
    finally:
        del os.environ[_BLAS_THREADS]  # the user's own commands inherit the environment
