"""Stand-ins for the vendors' tools, installed as executables in a test's folder.

They list the ranks in the /proc that they see, each on the device of its LOCAL_RANK and with
`rank_memory_bytes(RANK)`. `Settings` names all that they can be told, at once or later:

    tool = install_npu_smi(folder, devices=4)
    tool.set(health=[(1, "Alarm")], delay_s=2)
"""

import json
import sys
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tests.support import stand_in_tools
from tests.support.stand_in_tools import Settings, rank_mib


@dataclass(frozen=True)
class Call:
    arguments: list[str]
    at: float
    overlapped: bool  # it began while another call was running


class StandIn:
    def __init__(self, path, **settings):
        self.path = Path(path)
        self._settings = Settings()
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.set(**settings)
        Path(f"{self.path}.calls").touch()
        source = Path(stand_in_tools.__file__).read_text()
        self.path.write_text(f"#!{sys.executable} -IS\n{source}")
        self.path.chmod(0o755)

    def set(self, **changes):
        """Change later calls; `hang=False` also releases those that hang."""
        self._settings = replace(self._settings, **changes)
        draft = Path(f"{self.path}.draft")
        draft.write_text(json.dumps(asdict(self._settings)))
        draft.replace(f"{self.path}.json")

    def calls(self):
        """Every call that has begun, in order."""
        lines = Path(f"{self.path}.calls").read_text().split("\n")[:-1]
        return [Call(**json.loads(line)) for line in lines]

    def overlapped(self):
        return any(call.overlapped for call in self.calls())


def install_npu_smi(folder, **settings):
    return StandIn(Path(folder, "npu-smi"), **settings)


def install_nvidia_smi(folder, **settings):
    return StandIn(Path(folder, "nvidia-smi"), **settings)


def install_amd_smi(folder, **settings):
    return StandIn(Path(folder, "amd-smi"), **settings)


def install_rocm_smi(folder, **settings):
    return StandIn(Path(folder, "rocm-smi"), **settings)


def rank_memory_bytes(rank):
    """What the tools list for the process whose RANK (or, without one, LOCAL_RANK) this is."""
    return rank_mib(rank) << 20
