"""Advice whose sentences depend on what is known of a run."""

import re
from dataclasses import dataclass

# What findings/advice can know. docs/causes.md explains each.
CIRCUMSTANCES = (
    *("vendor", "device_tool", "device_health", "launch_blocking", "allocator_variable"),
    *("precision", "model", "vllm", "launcher", "job_id", "processes", "started", "dumps"),
    *("frame", "signal", "reason", "reserved_unused", "held_by_others", "beyond_device"),
)
PLACEHOLDER = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True, slots=True)
class Sentence:
    """It is said if each `{fact}` in it is known, all of `when` hold, and none of `unless`.

    A condition is a fact's name, which holds if that is known, or `name=value`.
    """

    text: str
    when: tuple[str, ...] = ()
    unless: tuple[str, ...] = ()

    @property
    def facts(self) -> list[str]:
        tested = [condition.partition("=")[0] for condition in (*self.when, *self.unless)]
        return [*tested, *PLACEHOLDER.findall(self.text)]


Advice = str | tuple[Sentence, ...]  # a plain text is said as it is, braces and all
