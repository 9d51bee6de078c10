"""Tell which Slurm job a process belongs to."""

import re
from typing import Optional

from .procfs import Process, read_text

_JOB_CGROUP = re.compile(r"slurm[^\n]*/job_([0-9]+)(?:/|$)", re.MULTILINE)


def slurm_job_of(process: Process, launcher: Process) -> Optional[str]:
    """A rank may have lost the variable, to `setproctitle`, a container or an adopted `ssh`."""
    return (
        process.image.environ.get("SLURM_JOB_ID")
        or launcher.image.environ.get("SLURM_JOB_ID")
        or job_in_cgroups(read_text("/proc/{}/cgroup".format(process.pid)))
    )


def job_in_cgroups(cgroups: str) -> Optional[str]:
    found = _JOB_CGROUP.search(cgroups)
    return found.group(1) if found else None
