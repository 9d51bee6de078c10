"""The state of an NPU's network port, from `hccn_tool` or from a gathered transcript of it."""

import re
from collections.abc import Sequence

from runwatch.evidence.kind import EvidenceKind, Tool
from runwatch.evidence.npu_ports import parse_ports
from runwatch.evidence.report import Identity, RankReport
from runwatch.model.problem import Problem
from runwatch.model.readings import EvidenceReading

_PROGRAM = "/usr/local/Ascend/driver/tools/hccn_tool"


class HccnTool(EvidenceKind):
    name = "hccn_tool"
    place = Tool(
        tuple((_PROGRAM, "-i", "{device}", query, "-g") for query in ("-link", "-link_stat"))
    )
    occasions = ("network_failed",)
    vendor = "ascend"
    gathered_path = re.compile(r"(?:^|/)npu_info_after\.txt$")

    def read(self, reading: EvidenceReading) -> Sequence[RankReport]:
        ports = parse_ports(reading.data.decode(errors="replace"))
        if not ports and reading.host is not None:
            raise Problem("it gave no port's state; on most nodes only root may ask")
        return [RankReport(Identity(device=device), port=port) for device, port in ports.items()]
