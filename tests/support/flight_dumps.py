"""Flight-recorder dumps, in the form that PyTorch writes."""

import json
import pickle

from runwatch.model.readings import EvidenceReading


def entry(number, name="all_reduce", *, done=False, group="0", size=8, p2p=0, backend="nccl"):
    return {
        "pg_id": int(group),
        "process_group": (group, "default_pg" if group == "0" else "undefined"),
        "collective_seq_id": number,
        "p2p_seq_id": p2p,
        "profiling_name": f"{backend}:{name}",
        "input_sizes": [[size]],
        "input_dtypes": ["Float"],
        "state": "completed" if done and backend != "gloo" else "scheduled",
        "retired": done,
        "frames": [{"name": "step", "filename": "train.py", "line": 3}],
    }


def dump(*entries, groups=None, counts=None, as_json=False):
    """`groups` gives each one's ranks, and `counts` its last enqueued and completed."""
    groups = {"0": range(4)} if groups is None else groups
    content = {
        "version": "2.10",
        "pg_config": {name: {"ranks": str(list(ranks))} for name, ranks in groups.items()},
        "pg_status": {
            id: {"last_enqueued_collective": enqueued, "last_completed_collective": completed}
            for id, (enqueued, completed) in (counts or {}).items()
        },
        "entries": list(entries),
    }
    return json.dumps(content).encode() if as_json else pickle.dumps(content, protocol=2)


def samples():
    entries = entry(6, done=True), entry(7), entry(7, "recv 0<-1", p2p=1), entry(7, "coalesced")
    return [
        dump(*entries, counts={"0": (7, 6)}),
        dump(*entries, as_json=True),
        dump(entry(6, "broadcast", done=True, backend="gloo"), groups={"": range(2)}),
    ]


def gather(scene, dumps):
    """Put each rank's dump in a gathered folder."""
    for rank, data in dumps.items():
        path = f"comm_lib_trace_rank_{rank}"
        reading = EvidenceReading(
            None, scene.now, "flight_recorder", path, data, modified_at=scene.now, folder="."
        )
        scene.monitor.update(reading)
    return scene
