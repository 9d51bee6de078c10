"""Lines of CANN's log and torch_npu's status files, in the wordings of several releases."""

import json

STATUS = "torch_hccl_status-5_192.0.2.1_1_8_4005_1800000000000.log"


def line(text, level="ERROR", module="HCCL", time="10:00:00"):
    return f"[{level}] {module}(77,python):2027-01-15-{time}.120.004 [comm.cc:12] [77]{text}\n"


def joined(rank, size, group="group_name_0", device=None, server="192.0.2.1", ip=None):
    device = rank % 8 if device is None else device
    return line(
        f"[HCCL_TRACE]SetupAgent rankNum[{size}], rank[{rank}], rootInfo identifier[{group}], "
        f"server[{server}%eth0], logicDevId[0], phydevId[{device}], deviceIp[{ip or '0.0.0.0'}]",
        "INFO",
    )


def timed_out(rank, size, group="group_name_0", peer=None, name="AllReduce", index=9, count=64):
    kind = "" if peer is None else "taskType[Notify Wait], "
    parts = [
        f"base information is streamID:[2], taskID[4], {kind}tag[{name}_{group}].",
        f"para information is notify id:[0x18], remote rank:[{peer}]." if kind else None,
        f"groupRank information is group:[{group}], rankSize[{size}], rankId[{rank}].",
        f"opData information is deviceId[0], index[{index}], count[{count}], dataType[float32].",
    ]
    return "".join(line(f"Task run failed, {part}") for part in parts if part)


def device_task(kind, rank, peer):
    return line(
        f"[TaskException]base information is streamId:3, type:{kind}, localRank:{rank}, "
        f"remoteRank:{peer}, taskId:8."
    ) + line(
        "[TaskException]opData information is tag:AllGather_group_name_4ring_device, "
        "group:group_name_4, opIndex:31, count:16, dataType:11, opType:6."
    )


def link_row(peer, own, status="time out", ports=True):
    cells = [peer, "16666", own, "0"] if ports else [peer, own]
    return line("   |  " + "  |  ".join([*cells, "client", status]) + "  |")


def heartbeat(address, trouble="Stuck Occurred"):
    return line(
        f"Cluster Exception Location[IP/ID]:[{address}], Discoverer:[192.0.2.1/0], "
        f"ExceptionType:[{trouble}]"
    )


def cqe(peer="203.0.113.9"):
    return line(f"[Heartbeat]cqe err status[12], time:[2027-01-15 10:00:00.1], ip:[{peer}]")


def out_of_memory(time="10:00:00"):
    text = "rtMalloc execute failed, reason=[driver error:out of memory], error code is 207001"
    return line(text, module="RUNTIME", time=time)


def absent(size, *present):
    listed = ",".join(f"[{rank:016}]" for rank in present)
    return line(f"connected rankinfo[LINE 0]: {listed};") + line(
        f"Init failed, rankNum[{size}], rank[0], rootInfo identifier[group_name_0], logicDevId[-1]"
    )


def status(sequence=7, name="ALLREDUCE", state="start", members="all", group="group_name_0"):
    entry = {"seq": sequence, "op_type": name, "pg_id": group, "comm_ids": members, "status": state}
    return json.dumps({"last_comm_op": [entry], "is_master": False, "exception_message": ""})


def samples():
    endings = (
        *(timed_out(1, 4), timed_out(1, 4, peer=2), cqe(), out_of_memory(), absent(4, 0, 2)),
        *(device_task("SDMA", 1, 0), device_task("NOTIFY WAIT", 1, 0), heartbeat("192.0.2.2/3")),
        link_row("203.0.113.2(2)", "203.0.113.1(1)"),
    )
    return [(joined(1, 4) + ending).encode() for ending in endings]
