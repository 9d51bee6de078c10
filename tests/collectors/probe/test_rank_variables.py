"""Real processes with each launcher's variables, as the probe reports them."""

import shutil
import sys

import pytest

from runwatch.model.readings import ProcessReading
from tests.support.needs import missing
from tests.support.watching import eventually, here, shell_job, watching

pytestmark = pytest.mark.slow

# It ends with its launcher, which may have put it in a session of its own.
TRAIN = """
import os, time
parent = os.getppid()
print("step 1/9 | loss 2.0", flush=True)
while os.getppid() == parent:
    time.sleep(0.1)
"""
PYTHON = f"{sys.executable} train.py"


def ranks_of(command, folder):
    def both():
        found = [
            rank
            for reading in heard.of(ProcessReading)[-1:]
            for rank in reading.ranks
            if rank.working_folder == str(folder)
        ]
        return len(found) == 2 and sorted(found, key=lambda each: each.rank)

    (folder / "train.py").write_text(TRAIN)
    with watching(here()) as heard, shell_job(command, folder):
        return eventually(both)


def loop(variables):
    return f"for n in 2 3; do {variables} {PYTHON} > $n.log & done; wait"


def places(ranks):
    return [(rank.rank, rank.local_rank, rank.world_size) for rank in ranks]


def test_mpich(tmp_path):
    if not shutil.which("mpiexec.mpich"):
        missing("MPICH", "install mpich")
    command = f"mpiexec.mpich -launcher fork -hosts 127.0.0.1 -n 2 {PYTHON} > train.log 2>&1"
    ranks = ranks_of(command, tmp_path)
    assert places(ranks) == [(0, 0, 2), (1, 1, 2)]
    assert ranks[0].rendezvous == ranks[1].rendezvous is not None
    assert [log.path for log in ranks[0].shared_logs] == [str(tmp_path / "train.log")]


def test_a_rank_table(tmp_path):
    variables = "RANK_ID=$n DEVICE_ID=$((n+4)) RANK_SIZE=4 RANK_TABLE_FILE=/home/ada/hccl.json"
    ranks = ranks_of(loop(variables), tmp_path)
    assert places(ranks) == [(2, 6, 4), (3, 7, 4)]
    assert ranks[0].rendezvous.startswith("rank-table:")
    assert "ada" not in ranks[0].rendezvous


def test_msruns_second_node(tmp_path):
    command = loop("MS_ROLE=MS_WORKER MS_WORKER_NUM=4 MS_NODE_ID=$n")
    assert places(ranks_of(command, tmp_path)) == [(2, 0, 4), (3, 1, 4)]


def test_verls_workers(tmp_path):
    ranks = ranks_of(loop("RANK=$n WORLD_SIZE=4 RAY_LOCAL_WORLD_SIZE=2"), tmp_path)
    assert [(rank.ray_local_size, rank.slurm_gpus) for rank in ranks] == [(2, None)] * 2


def test_sruns_tasks_with_pmi_have_their_steps_gpus(tmp_path):
    job = "SLURM_JOB_ID=7 SLURM_STEP_ID=0 SLURM_JOB_GPUS=0,1 SLURM_STEP_GPUS=4,5"
    ranks = ranks_of(loop(f"{job} SLURM_PROCID=$n PMI_RANK=$n PMI_SIZE=4"), tmp_path)
    assert [(rank.rendezvous, rank.slurm_gpus) for rank in ranks] == [("slurm:7.0", (4, 5))] * 2
