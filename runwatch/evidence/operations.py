"""One name for an operation, however a library spells it."""

_NAMES = (
    *("all_reduce", "all_gather", "reduce_scatter", "all_to_all", "broadcast", "barrier"),
    *("batch_send_recv", "send", "recv", "reduce", "scatter", "gather"),
)


def operation_name(spelling: str) -> str | None:
    """`AllGather`, `ALLGATHER` and `_ALLGATHER_BASE` are all `all_gather`."""
    letters = spelling.lower().replace("_", "").replace("receive", "recv")
    return next((name for name in _NAMES if letters.startswith(name.replace("_", ""))), None)
