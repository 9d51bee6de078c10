"""torch_npu's status files: the operation that each of a rank's groups last began or ended."""

import json
import re
from collections.abc import Sequence

from runwatch.evidence.kind import EvidenceKind, Files
from runwatch.evidence.operations import operation_name
from runwatch.evidence.report import Identity, Membership, Operation, RankReport
from runwatch.model.findings import Evidence
from runwatch.model.problem import Problem
from runwatch.model.readings import EvidenceReading, LogId
from runwatch.model.text import sanitize

_NAME = re.compile(
    r"torch_hccl_status-(?P<rank>[0-9]{1,7})_[^/]*_(?P<device>-?[0-9]{1,3})"
    r"_(?P<size>[0-9]{1,7})_(?P<pid>[0-9]{1,10})_\d+\.log$"
)
_FILE = "torch_hccl_status-{rank}_*_{pid}_*.log"
_RANK = re.compile("[0-9]{1,7}")


class HcclStatus(EvidenceKind):
    name = "hccl_status"
    place = Files(((f"{{TORCH_HCCL_STATUS_SAVE_PATH}}/{_FILE}",), (f"/tmp/{_FILE}",)))
    vendor = "ascend"
    gathered_path = _NAME

    def read(self, reading: EvidenceReading) -> Sequence[RankReport]:
        named = _NAME.search(reading.path)
        if not named or not reading.data.strip():  # it is made empty, and then written
            return ()
        rank, device = int(named["rank"]), int(named["device"])
        try:
            entries = json.loads(reading.data).get("last_comm_op", ())
            memberships = [_membership(reading, rank, int(named["size"]), e) for e in entries]
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            raise Problem("it is not a whole status file of torch_npu") from None
        identity = Identity(rank, int(named["pid"]), device if device >= 0 else None)
        return [RankReport(identity, tuple(memberships))]


def _membership(
    reading: EvidenceReading, rank: int, world_size: int, entry: dict[str, object]
) -> Membership:
    sequence, listed = entry["seq"], str(entry["comm_ids"])
    if not isinstance(sequence, int):
        raise TypeError
    # By PyTorch's name for it, since HCCL numbers the operations of its communicator otherwise.
    group = sanitize(str(entry["pg_id"])).removeprefix("group_name_")
    spelling = sanitize(str(entry["op_type"]))
    name = operation_name(spelling) or spelling.lower()
    ended = entry["status"] == "end"
    words = f"rank {rank} {'ended' if ended else 'began'} {name} {sequence:,} of group {group}"
    members = tuple(map(int, _RANK.findall(listed)))  # `all` stands for the world
    # A send or a receive repeats the number of the last collective, which may well have ended.
    collective = name not in ("send", "recv")
    return Membership(
        group,
        members.index(rank) if members else rank,
        len(members) or world_size,
        members,
        begun=sequence,
        completed=sequence - 1 if collective and not ended else sequence,
        operations={sequence: Operation(name, sequence)} if collective else {},
        evidence=Evidence(words, LogId(reading.host, reading.path)),
    )
