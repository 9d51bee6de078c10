"""What PyTorch and torchrun print when ranks die."""

from datetime import datetime

from runwatch.collectors.demo.job import SimulatedJob

_MEGATRON = "/workspace/Megatron-LM"
_TORCH = "/opt/conda/lib/python3.11/site-packages/torch"
_ELASTIC = "torch/distributed/elastic/multiprocessing/api.py"


def out_of_memory(job: SimulatedJob, rank: int) -> str:
    hardware = job.scenario.hardware
    total, held = hardware.total_mib / 1024, job.memory_mib(rank, job.last_step) / 1024
    free = total - held - hardware.idle_mib / 1024
    return _traceback(
        rank,
        "core/transformer/mlp.py",
        "forward",
        "intermediate_parallel, bias_parallel = self.linear_fc1(hidden_states)",
        "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.75 GiB. "
        f"GPU {rank % job.scenario.ranks_per_host} has a total capacity of {total:.2f} GiB of "
        f"which {free * 1024:.2f} MiB is free. Including non-PyTorch memory, this process has "
        f"{held:.2f} GiB memory in use. Of the allocated memory {held - 3.1:.2f} GiB is allocated "
        "by PyTorch, and 1.42 GiB is reserved by PyTorch but unallocated.",
    )


def lost_peer(rank: int) -> str:
    return _traceback(
        rank,
        "core/pipeline_parallel/p2p_communication.py",
        "_communicate",
        "req.wait()",
        "torch.distributed.DistBackendError: NCCL error: remote process exited or there was a "
        "network error, NCCL version 2.27.5",
        "ncclRemoteError: A call failed possibly due to a network error or a remote process "
        "exiting prematurely.",
    )


def closed_connection(rank: int) -> str:
    return _traceback(
        rank,
        "core/timers.py",
        "stop",
        "torch.distributed.barrier(group=self._barrier_group)",
        "RuntimeError: [../third_party/gloo/gloo/transport/tcp/pair.cc:534] "
        f"Connection closed by peer [{_address(1)}]:{28_410 + rank}",
    )


def port_error(job: SimulatedJob, rank: int) -> str:
    return _nccl_warning(
        job, rank, f"NET/IB : {_adapter(job, rank)}:1 Got async event : port error"
    )


def retries_exceeded(job: SimulatedJob, rank: int, peer: int) -> str:
    address = _address(peer // job.scenario.ranks_per_host)
    completion = (
        f"NET/IB: Got completion from peer {address}<{50_300 + peer}> with status=12 opcode=0 "
        f"len=0 vendor err 129 (Recv) hca {_adapter(job, rank)}"
    )
    warning = _nccl_warning(job, rank, completion)
    return f"{warning}{lost_peer(rank)}[rank{rank}]: Last error:\n[rank{rank}]: {completion}\n"


def suspect_remote(job: SimulatedJob, rank: int, at: float) -> str:
    return _npu_error(job, rank, at, "SUSPECT REMOTE ERROR", 507_057, "suspect remote error")


def hbm_ecc(job: SimulatedJob, rank: int, at: float) -> str:
    return _npu_error(job, rank, at, "HBM MULTI BIT ECC ERROR", 507_054, "hbm Multi-bit ECC error")


def notify_timeout(job: SimulatedJob, rank: int, at: float) -> str:
    return _npu_error(job, rank, at, "AclrtSynchronizeDevice", 507_048, "fftsplus timeout")


def preempted(job: SimulatedJob, at: float) -> str:
    when = datetime.fromtimestamp(at).isoformat("T", "seconds")
    return (
        f"slurmstepd: error: *** JOB {48_100 + job.scenario.resumed_from // 10} ON "
        f"{job.hostname(0)} CANCELLED AT {when} DUE TO PREEMPTION ***\n"
    )


def torchrun_summary(job: SimulatedJob, first: int, at: float) -> str:
    """Each launcher blames the first of its own ranks to die, victim or not."""
    host, local_rank = divmod(first, job.scenario.ranks_per_host)
    when = datetime.fromtimestamp(at)
    stamp = f"{when:%m%d %H:%M:%S.%f} {job.launcher_pid(host)}"
    others = (job.pid(rank) for rank in job.ranks_of(host) if rank != first)
    signals = "".join(
        f"W{stamp} {_ELASTIC}:908] Sending process {pid} closing signal SIGTERM\n" for pid in others
    )
    return f"""\
{signals}E{stamp} {_ELASTIC}:882] failed (exitcode: 1) local_rank: {local_rank} \
(pid: {job.pid(first)}) of binary: /opt/conda/bin/python
Traceback (most recent call last):
  File "/opt/conda/bin/torchrun", line 8, in <module>
    sys.exit(main())
  File "{_TORCH}/distributed/launcher/api.py", line 293, in launch_agent
    raise ChildFailedError(
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:\x20
{"=" * 60}
pretrain_gpt.py FAILED
{"-" * 60}
Failures:
  <NO_OTHER_FAILURES>
{"-" * 60}
Root Cause (first observed failure):
[0]:
  time      : {when:%Y-%m-%d_%H:%M:%S}
  host      : {job.hostname(host)}
  rank      : {first} (local_rank: {local_rank})
  exitcode  : 1 (pid: {job.pid(first)})
  error_file: <N/A>
{"=" * 60}
"""


def _npu_error(job: SimulatedJob, rank: int, at: float, title: str, code: int, reason: str) -> str:
    when, pid = f"{datetime.fromtimestamp(at):%Y-%m-%d-%H:%M:%S}", job.pid(rank)
    return _traceback(
        rank,
        "core/pipeline_parallel/p2p_communication.py",
        "_communicate",
        "torch.cuda.synchronize()",
        "RuntimeError: npuSynchronizeDevice:torch_npu/csrc/core/npu/NPUStream.cpp:508 "
        f"NPU function error: {title}, error code is {code}",
        f"[ERROR] {when} (PID:{pid}, Device:{job.device_of(rank)}, RankID:{rank}) "
        "ERR00100 PTA call acl api failed",
        f"EE9999: [PID: {pid}] {when}.204.871 rtDeviceSynchronizeWithTimeout execute failed, "
        f"reason=[{reason}]",
    )


def _nccl_warning(job: SimulatedJob, rank: int, message: str) -> str:
    host, pid = job.hostname(rank // job.scenario.ranks_per_host), job.pid(rank)
    place = f"{host}:{pid}:{pid + 412} [{job.device_of(rank)}] transport/net_ib.cc:203"
    return f"{place} NCCL WARN {message}\n"


def _adapter(job: SimulatedJob, rank: int) -> str:
    return f"mlx5_{job.device_of(rank)}"


def _address(host: int) -> str:
    return f"198.51.100.{host + 1}"


def _traceback(rank: int, file: str, function: str, statement: str, *error: str) -> str:
    lines = (
        "Traceback (most recent call last):",
        f'  File "{_MEGATRON}/pretrain_gpt.py", line 241, in <module>',
        "    pretrain(",
        f'  File "{_MEGATRON}/megatron/training/training.py", line 1263, in train_step',
        "    losses_reduced = forward_backward_func(",
        f'  File "{_MEGATRON}/megatron/{file}", line 172, in {function}',
        f"    {statement}",
        *error,
    )
    return "".join(f"[rank{rank}]: {line}\n" for line in lines)
