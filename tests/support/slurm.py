"""A real Slurm controller and real node daemons on the test cluster's hosts."""

import json
import os
import shlex
import shutil

from tests.support.cluster import RUNWATCH
from tests.support.host import USER
from tests.support.needs import missing
from tests.support.waiting import wait_for

NODES = ("node01", "node02")
_SBIN = f"{os.environ['PATH']}:/usr/sbin"


class Slurm:
    """Its daemons live in the hosts' process tables, and so end with the cluster."""

    def __init__(self, cluster):
        daemons = [shutil.which(name, path=_SBIN) for name in ("slurmctld", "slurmd")]
        if not all([*daemons, shutil.which("sbatch")]):
            missing("Slurm", "sudo apt-get install slurm-wlm")
        self.cluster = cluster
        self.folder = cluster.folder / "slurm"
        self.work = self.folder / "my work"
        self.work.mkdir(parents=True)
        self.conf = self.folder / "slurm.conf"
        self.environment = os.environ | {"SLURM_CONF": str(self.conf)}
        self._configure()
        # Slurm resolves names with AI_ADDRCONFIG, for which 127.0.0.1 alone is no address.
        self.ask("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
        for name in ("head", *NODES):
            daemon = daemons[name != "head"]
            cluster.add_host(name).start(f"SLURM_CONF={shlex.quote(str(self.conf))} {daemon} -D")
        idle = ("sinfo", "--noheader", "--states=idle", "--format=%D %t")
        wait_for(lambda: self._run(*idle).stdout == f"{len(NODES)} idle\n", "Slurm's nodes")

    def ask(self, *command):
        done = self._run(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def submit(self, script, *options):
        """Returns the job's id."""
        sbatch = ("sbatch", "--parsable", f"--chdir={self.work}", *options)
        return self.ask(*sbatch, f"--wrap={script}")

    def wait_until(self, job, *states):
        squeue = ("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={job}")
        wait_for(lambda: self.ask(*squeue) in states, f"job {job} to be {states}")

    def clear(self):
        self.ask("scancel", f"--user={USER}")
        self._run("scontrol", "update", "nodename=ALL", "state=resume")  # fails for those up
        wait_for(lambda: not self.ask("squeue", "--noheader"), "an empty queue")

    def runwatch(self, *arguments):
        done = self._run(RUNWATCH, "-F", self.cluster.ssh_config, *arguments)
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def snapshot(self, *arguments):
        done = self.runwatch("--once", "--format", "json", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def _run(self, *command):
        return self.cluster.run(*command, env=self.environment)

    def _configure(self):
        folder = self.folder
        settings = [
            "ClusterName=test",
            "SlurmctldHost=head",
            # The network has only `lo`, and nobody else is in it.
            "AuthType=auth/none",
            "CredType=cred/none",
            f"SlurmUser={USER}",
            f"SlurmdUser={USER}",
            f"StateSaveLocation={folder}/state",
            f"SlurmctldPidFile={folder}/head.pid",
            f"SlurmctldLogFile={folder}/head.log",
            f"SlurmdSpoolDir={folder}/%n",
            f"SlurmdPidFile={folder}/%n.pid",
            f"SlurmdLogFile={folder}/%n.log",
            "ProctrackType=proctrack/linuxproc",
            "TaskPlugin=task/none",
            "MpiDefault=none",
            "MailProg=/bin/true",
            "SelectType=select/cons_tres",
            "SelectTypeParameters=CR_CPU",
            "SlurmdParameters=config_overrides",
            "SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1",
            "ReturnToService=2",
            "KillWait=2",
            "GresTypes=gpu",
            *(
                f"NodeName={name} Port={6900 + number} CPUs=8 Gres=gpu:2"
                for number, name in enumerate(NODES)
            ),
            "PartitionName=all Nodes=ALL Default=YES",
        ]
        self.conf.write_text("\n".join(settings) + "\n")
        (folder / "gres.conf").write_text("Name=gpu File=/dev/zero\nName=gpu File=/dev/full\n")
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        for name in ("state", *NODES):
            (folder / name).mkdir()
