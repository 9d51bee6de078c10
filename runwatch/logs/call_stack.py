"""What the frames of a traceback tell: who caught the error, and what the code was doing."""

import re
from typing import NamedTuple

_MAX_FRAMES = 64
_LIBRARY = re.compile(r"-packages/|/lib/python\d|^<")
_PROCESS_START = re.compile(r'runpy(?:\.py|>)"|in (?:spawn_main|_bootstrap)$|__main__\.py"')
_BACKGROUND = re.compile(r"in (?:_bootstrap_inner|_run_finalizers|_exitfunc)$")
_CLEAN_UP = re.compile(
    r"(?:\b|_)(?:__exit__|close|clean_?up|tear_?down|shutdown|destroy|finish|finalize|terminate"
    r"|rmtree|barrier|on_exception|save)(?:_\w+)?(?:\(|$)"
)
_RAISE = re.compile(r"\s+(?:.*: )?raise (?:\w+\.)*([A-Z]\w*)")
_LINE_NUMBER = re.compile(r", line \d+")


class CallStack(NamedTuple):
    """The frames of a traceback so far.

    Python prints an error from the frame that caught it. So only one that nothing caught begins
    where its process did.
    """

    frames: tuple[str, ...] = ()  # the innermost ones
    outermost: str = ""  # its file and function
    from_start: bool = False
    in_background: bool = False  # a side thread or a finalizer, which no process dies of
    handler: str = ""  # in a chain, the frame that caught the error before this one
    cleaning_up: bool = False  # beneath that frame
    path: str = ""  # of the innermost frame
    earlier_path: str = ""  # the same, for the error before this one
    raises: str = ""  # the class that the last `raise` names, which need not look like an error

    @property
    def handled(self) -> bool:
        return bool(self.frames) and not self.from_start

    @property
    def fails_in_same_library(self) -> bool:
        return self.path == self.earlier_path and is_library(self.path)

    def next_in_chain(self) -> "CallStack":
        return CallStack(from_start=self.from_start, handler=self.outermost, earlier_path=self.path)

    def with_frame(self, text: str, path: str) -> "CallStack":
        text = text.strip()
        place = _LINE_NUMBER.sub("", text)
        is_script = text.endswith("<module>") and (path == "<string>" or not is_library(path))
        return self._replace(
            frames=(*self.frames[1 - _MAX_FRAMES :], text),
            path=path,
            outermost=self.outermost or place,
            from_start=self.from_start or is_script or bool(_PROCESS_START.search(text)),
            in_background=self.in_background or bool(_BACKGROUND.search(text)),
            cleaning_up=place != self.handler and self.with_source(text).cleaning_up,
        )

    def with_source(self, text: str) -> "CallStack":
        stack = self._replace(raises=found[1]) if (found := _RAISE.match(text)) else self
        is_new = self.handler and not self.cleaning_up and _CLEAN_UP.search(text)
        return stack._replace(cleaning_up=True) if is_new else stack

    def ends_with(self, text: str) -> bool:
        return bool(self.raises) and text.partition(":")[0].split(".")[-1] == self.raises


def is_library(path: str) -> bool:
    return _LIBRARY.search(path) is not None
