"""What CANN writes to a rank's own log."""

from datetime import datetime

from runwatch.collectors.demo.job import SimulatedJob
from runwatch.collectors.demo.scenario import WrittenFile

_GROUP = "group_name_0"


def _path(job: SimulatedJob, rank: int, folder: str) -> str:
    """`folder` is `run` or `debug`."""
    began = f"{datetime.fromtimestamp(job.launched_at):%Y%m%d%H%M%S}000"
    return f"/home/{job.scenario.user}/ascend/log/{folder}/plog/plog-{job.pid(rank)}_{began}.log"


def joined(job: SimulatedJob, rank: int) -> WrittenFile:
    server = f"198.51.100.{rank // job.scenario.ranks_per_host + 1}"
    device = job.device_of(rank)
    text = (
        f"{_head(job, rank, 'INFO', job.training_at)} [topoinfo_detect.cc:294] [HCCL_TRACE]"
        f"SetupAgent rankNum[{job.world_size}], rank[{rank}], rootInfo identifier[{_GROUP}], "
        f"server[{server}%eth0], logicDevId[{device}], phydevId[{device}], "
        f"deviceIp[203.0.113.{rank + 1}]\n"
    )
    return WrittenFile(_path(job, rank, "run"), text, job.training_at)


def timed_out(job: SimulatedJob, rank: int, at: float) -> WrittenFile:
    head = f"{_head(job, rank, 'ERROR', at)} [task_exception_handler.cc:908] Task run failed,"
    text = (
        f"{head} base information is streamID:[2], taskID[21], tag[AllReduce_{_GROUP}].\n"
        f"{head} groupRank information is group:[{_GROUP}], user define information[], "
        f"rankSize[{job.world_size}], rankId[{rank}].\n"
        f"{head} opData information is deviceId[{job.device_of(rank)}], "
        f"index[{job.last_step * 11 + 5}], count[4096], reduceType[sum], dataType[float32].\n"
    )
    return WrittenFile(_path(job, rank, "debug"), text, at)


def _head(job: SimulatedJob, rank: int, level: str, at: float) -> str:
    when = f"{datetime.fromtimestamp(at):%Y-%m-%d-%H:%M:%S}.000.{rank % 1000:03}"
    return f"[{level}] HCCL({job.pid(rank)},python):{when}"
