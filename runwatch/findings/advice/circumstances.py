"""What is known of a run that bears on advice. Each fact is worked out only when asked for."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from runwatch.evidence.kinds.flight_recorder import FlightRecorder
from runwatch.findings.advice import device_memory
from runwatch.logs.call_stack import is_library
from runwatch.model.advice import CIRCUMSTANCES
from runwatch.model.records import Error
from runwatch.model.text import sanitize
from runwatch.runs.run import RunData

_MAX_LOGS = 4
_MAX_ERRORS = 40
_MAX_FACT_CHARACTERS = 120


class _Tools(NamedTuple):
    device_tool: str | None = None
    device_health: str | None = None
    launch_blocking: str | None = None
    allocator_variable: str | None = None


_TOOLS = {
    "nvidia": _Tools(
        "`nvidia-smi`",
        "the Xid lines in dmesg",
        "CUDA_LAUNCH_BLOCKING=1",
        "PYTORCH_CUDA_ALLOC_CONF",
    ),
    "ascend": _Tools(
        "`npu-smi info`",
        "the device's health in `npu-smi info`",
        "ASCEND_LAUNCH_BLOCKING=1",
        "PYTORCH_NPU_ALLOC_CONF",
    ),
    "amd": _Tools("`amd-smi process`", "the amdgpu lines in dmesg", "AMD_SERIALIZE_KERNEL=3"),
}
# Code for Ascend and AMD says "cuda" and "NCCL" too, so their own words are tried first.
_VENDOR_WORDS = {
    "ascend": re.compile(
        r"torch_npu|/Ascend/|\bNPU (?:out of|error|function)|\bHCCL\b|ProcessGroupHCCL|\baclnn"
        r"|\bacl(?:rt)?[A-Z]|\bE[EIJLZ]\d{4}\b|\bERR\d{5}\b|(?:code is|result =) [125]07\d{3}\b"
    ),
    "amd": re.compile(r"\bHIP (?:out of|error)|\bhipError|/opt/rocm|\+rocm|\bRCCL\b|GPU node-\d"),
    "nvidia": re.compile(
        r"(?i:\bCUDA (?:out of|error|failure))|\bCU(?:BLAS|DNN)_STATUS|\bNVRM\b|\bNVLink\b"
        r"|\+cu(?:da)?\d|\blibcud|/aten/src/ATen/native/cuda/"
    ),
}
_VENDOR_OF_VERSION = {"cann": "ascend", "torch_npu": "ascend", "cuda": "nvidia"}
_LAUNCHER_WORDS = {
    "ray": re.compile(r"\bray\.exceptions\b|\bRayTaskError|\(\w+ pid=\d+"),
    "torchrun": re.compile(r"torch[./]distributed[./]elastic|failed \(exitcode|\btorchrun\b"),
}
_VLLM = re.compile(r"(?i)\bvllm|\bverl\b|\bsglang|cumem_allocator|\bWorkerDict\b")
_JOB_ID = re.compile(r"\*\*\* (?:JOB|STEP) (\d+)|\bStepId=(\d+)")
_JOB_FILE = re.compile(r"\bslurm[-_](\d+(?:_\d+)?)\.\w+$")
_FRAME = re.compile(r'File "(?P<path>[^"]+)", line (?P<line>\d+)(?:,? in (?P<function>[\w<>.]+))?')
_OTHER_INSTALLED_CODE = re.compile(r"/bin/[\w-]+$|\.pyx$|\.pxi$|/Ascend/")
_SIGNAL = re.compile(
    r"\b(?P<name>SIG[A-Z]{3,4}\d?)\b"
    r"|(?:exitcode *: -|return code = -|[Ss]ignal:? |Received )(?P<number>\d{1,2})\b"
    r"|(?P<word>Segmentation|Bus|Illegal|Floating)(?: fault| error| instruction|.point exception)"
)
# Linux's, whatever this machine is.
_SIGNAL_NUMBERS = {
    1: "SIGHUP",
    2: "SIGINT",
    3: "SIGQUIT",
    4: "SIGILL",
    6: "SIGABRT",
    7: "SIGBUS",
    8: "SIGFPE",
    9: "SIGKILL",
    10: "SIGUSR1",
    11: "SIGSEGV",
    12: "SIGUSR2",
    15: "SIGTERM",
}
_SIGNAL_WORDS = {
    "Segmentation": "SIGSEGV",
    "Bus": "SIGBUS",
    "Illegal": "SIGILL",
    "Floating": "SIGFPE",
}
_FP16_OPTION = re.compile(
    r"(?i)--fp16(?![\w-])(?![ =](?:false|0)\b)|(?:precision|dtype)[ =](?:fp16|float16|16)\b"
)
_LANGUAGE = re.compile(r"^(?:sequence|response)_length$|token")
_DIFFUSION = re.compile(r"(?i)diffus|dreambooth|text_to_image|\bsdxl|\bflux\b|\bt2[iv]\b")


class Circumstances:
    """Facts by name; an unknown one is None. `errors` are those in question, the quoted first."""

    def __init__(self, run: RunData, errors: Sequence[Error] = ()) -> None:
        self._run = run
        self._errors = errors[:_MAX_ERRORS]

    def get(self, name: str) -> str | None:
        """A circumstance, or else what a signature extracted from the quoted line."""
        value: str | None = None
        if name in _Tools._fields:
            value = getattr(_TOOLS.get(self.vendor or "", _Tools()), name)
        elif name in CIRCUMSTANCES:
            value = getattr(self, name)
        if value is None and self._errors:
            value = self._errors[0].facts.get(name)
        return sanitize(value)[:_MAX_FACT_CHARACTERS] if value else None

    def holds(self, condition: str) -> bool:
        name, _, wanted = condition.partition("=")
        value = self.get(name)
        return value == wanted if wanted else value is not None

    @cached_property
    def vendor(self) -> str | None:
        if device := next((each.device for each in self._run.members if each.device), None):
            return device.vendor
        config = self._run.job_config
        stated = (vendor for name, vendor in _VENDOR_OF_VERSION.items() if name in config)
        return (
            _first_found(_VENDOR_WORDS, self._message)
            or next(stated, None)
            or _first_found(_VENDOR_WORDS, self._words)
        )

    @property
    def precision(self) -> str | None:
        run = self._run
        scales = run.timeline.current.series("loss_scale").y
        if (
            run.setting("fp16")
            or (scales > 1).any()
            or any(map(_FP16_OPTION.search, self._commands))
        ):
            return "fp16"
        return str(run.job_config.get("precision", "")) or None

    @property
    def model(self) -> str | None:
        stated = (*self._run.job_config, *self._run.timeline.current.columns)
        if any(map(_LANGUAGE.search, stated)):
            return "language"
        return "diffusion" if any(map(_DIFFUSION.search, self._commands)) else None

    @property
    def vllm(self) -> str | None:
        """Trainers that generate with vLLM or SGLang put it to sleep between steps."""
        generates = "reward" in self._run.timeline.current.columns
        is_rl = generates or "response_length" in self._run.job_config
        return "yes" if is_rl or _VLLM.search(self._words) else None

    @property
    def launcher(self) -> str | None:
        return _first_found(_LAUNCHER_WORDS, self._words)

    @property
    def job_id(self) -> str | None:
        if self._run.scheduled:
            return self._run.scheduled.id
        if stated := _JOB_ID.search(self._words):
            return stated[1] or stated[2]
        named = (_JOB_FILE.search(log.id.path) for log in self._run.logs[:_MAX_LOGS])
        return next((found[1] for found in named if found), None)

    @property
    def processes(self) -> str | None:
        run = self._run
        ranked = any(writer.rank for log in run.logs[:_MAX_LOGS] for writer in log.writers)
        if ranked or (run.world_size or 0) > 1 or len(run.members) > 1:
            return "many"
        return "one" if run.world_size == 1 or len(run.members) == 1 else None

    @property
    def started(self) -> str | None:
        return "yes" if self._run.shown_step else None

    @property
    def dumps(self) -> str | None:
        kinds = (each.kind for each in self._run.evidence.reports)
        return "yes" if FlightRecorder.name in kinds else None

    @property
    def frame(self) -> str | None:
        """The last frame outside the libraries: "train.py, line 88, in step"."""
        for error in self._errors:
            found = _FRAME.search(error.frame.text) if error.frame else None
            if found and _is_own_code(found["path"]):
                place = f"{_file_name(found['path'])}, line {found['line']}"
                function = found["function"] or "<module>"
                return place if function == "<module>" else f"{place}, in {function}"
        return None

    @property
    def signal(self) -> str | None:
        if not (found := _SIGNAL.search(self._message)):
            return None
        if found["number"]:
            return _SIGNAL_NUMBERS.get(int(found["number"]), f"signal {found['number']}")
        return found["name"] or _SIGNAL_WORDS[found["word"]]

    @property
    def reason(self) -> str | None:
        return "yes" if self._errors and self._errors[0].reason else None

    @property
    def reserved_unused(self) -> str | None:
        return device_memory.reserved_unused(self._message)

    @property
    def held_by_others(self) -> str | None:
        return device_memory.held_by_others(self._message)

    @property
    def beyond_device(self) -> str | None:
        return device_memory.beyond_device(self._message)

    @property
    def _message(self) -> str:
        lines = (line for error in self._errors[:1] for line in (error.line, *error.reason))
        return "\n".join(line.text for line in lines)

    @property
    def _commands(self) -> set[str]:
        return {member.process.command for member in self._run.members}

    @cached_property
    def _words(self) -> str:
        """The run's commands, its errors, and the ends of its logs."""
        return "\n".join((*self._commands, *self._lines()))

    def _lines(self) -> Iterator[str]:
        logs = [log for log in self._run.logs if not log.is_metric_file]
        logs = sorted(logs, key=lambda log: not log.errors.open)[:_MAX_LOGS]
        others = [each.error for log in logs for each in islice(log.open_errors, _MAX_ERRORS)]
        for error in (*self._errors, *others):
            yield from (line.raw for line in (error.line, error.frame) if line)
        for log in logs:
            yield from log.last_lines()


def _is_own_code(path: str) -> bool:
    return not (is_library(path) or _OTHER_INSTALLED_CODE.search(path))


def _first_found(patterns: Mapping[str, re.Pattern[str]], text: str) -> str | None:
    return next((name for name, pattern in patterns.items() if pattern.search(text)), None)


def _file_name(path: str) -> str:
    """With its package, where every package has a file of that name."""
    parts = path.split("/")
    return "/".join(parts[-2:]) if parts[-1].startswith("__") else parts[-1]
