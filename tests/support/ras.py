"""A stand-in for NCCL's RAS: its answers, and a rank that serves them on a free loopback port."""

import json
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import contextmanager
from dataclasses import dataclass, field

COLLECTIVES = ("Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce")


@dataclass
class RasRank:
    pid: int
    node: str = "10.0.0.1"
    counts: dict = field(default_factory=lambda: {"AllReduce": 12})
    state: str = "running"  # or "silent", "dead", or "left" (the communicator)


def as_json(*communicators):
    """Each communicator is a list of RasRank."""
    listed = []
    for number, ranks in enumerate(communicators):
        present, missing = [], []
        for index, rank in enumerate(ranks):
            entry = {"rank": index, "host": rank.node, "pid": rank.pid, "cuda_dev": index}
            if rank.state == "running":
                counts = {name: rank.counts.get(name, 0) for name in COLLECTIVES}
                present.append({**entry, "collective_counts": counts})
            else:
                status = {
                    "unresponsive": rank.state != "left",
                    "considered_dead": rank.state == "dead",
                }
                missing.append({**entry, "status": status})
        names = {"hash": f"0xab{number}", "secondary_hash": "0x1:0x2", "size": len(ranks)}
        listed.append({**names, "ranks": present, "missing_ranks": missing})
    return b"OK\n" + json.dumps({"communicators": listed}, indent=2).encode() + b"\n"


def as_text(*communicators):
    lines = [
        "ERROR: Unknown command set format json",
        "NCCL version 2.26.2 compiled with CUDA 12.4",
    ]
    lines += ["", "Errors", "======", ""]
    for heading, state in (("INCOMPLETE", "silent"), ("DEAD", "dead")):
        found = {(r.pid, r.node) for ranks in communicators for r in ranks if r.state == state}
        if found:
            lines.append(heading)
            lines += [f"  Process {pid} on node {node} managing GPU 0" for pid, node in found]
    for number, ranks in enumerate(communicators):
        if any(rank.state != "running" for rank in ranks):
            lines.append(f"#0-{number} ({0xAB0 + number:016x}) INCOMPLETE")
    lines += ["", "Warnings", "========", ""]
    for number, ranks in enumerate(communicators):
        differences = [line for name in COLLECTIVES for line in _differences(ranks, name)]
        if differences:
            lines += [f"#0-{number} ({0xAB0 + number:016x}) MISMATCH", *differences]
    return "\n".join([*lines, ""]).encode()


def _differences(ranks, name):
    levels = defaultdict(list)
    for index, rank in enumerate(ranks):
        if rank.state == "running":
            levels[rank.counts.get(name, 0)].append(index)
    if len(levels) < 2:
        return
    yield f"  Communicator ranks have different {name} operation counts"
    for count, members in levels.items():
        done = f"launched up to operation {count}" if count else "not launched any operations"
        places = {
            i: f"-- GPU {i} managed by process {ranks[i].pid} on node {ranks[i].node}"
            for i in members
        }
        if len(members) == 1:
            yield f"  Rank {members[0]} has {done} {places[members[0]]}"
            continue
        yield f"  {len(members)} ranks have {done}"
        if len(members) < len(ranks) / 2:
            yield from (f"  Rank {i} {place}" for i, place in places.items())
    yield ""


def twice(answer):
    return answer + b"\0" + answer


def samples():
    lagging = [RasRank(1), RasRank(2), RasRank(3, counts={"AllReduce": 11})]
    lost = [RasRank(1), RasRank(4, state="dead"), RasRank(5, state="silent")]
    return [twice(form(ranks)) for form in (as_json, as_text) for ranks in (lagging, lost)]


def listen(host="127.0.0.1", port=0):
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    return socket.create_server((host, port), family=family, reuse_port=True)


_SERVER = """
import pathlib, socket, sys
listener, folder = socket.socket(fileno=int(sys.argv[1])), pathlib.Path(sys.argv[2])
while True:
    with listener.accept()[0] as connection:
        question = b""
        while not question.endswith(b"status\\n"):
            question += connection.recv(100)
        with open(folder / "asked", "ab") as asked:
            asked.write(question)
        answer = folder / ("json" if b"json" in question else "text")
        try:
            connection.sendall(answer.read_bytes())
        except OSError:
            pass
"""


@contextmanager
def serving_rank(folder, **variables):
    """It answers with the file `json` or `text` of the folder, and adds questions to `asked`."""
    with listen() as listener:
        port = listener.getsockname()[1]
        rank = subprocess.Popen(
            [sys.executable, "-c", _SERVER, str(listener.fileno()), str(folder)],
            pass_fds=[listener.fileno()],
            env={"NCCL_RAS_ADDR": f"localhost:{port}", **variables},
        )
    try:
        yield rank.pid, port
    finally:
        rank.kill()
        rank.wait()
