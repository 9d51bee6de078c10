"""A cluster on one machine, in a network that has only `lo`.

`python -m tests.support.cluster` starts one to try runwatch on by hand.
"""

import contextlib
import json
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.host import SSHD, USER, Host, make_key
from tests.support.namespaces import AS_ROOT, Namespaces
from tests.support.needs import missing

REPOSITORY = Path(__file__).parents[2]
RUNWATCH = Path(sys.executable).with_name("runwatch")
PACKAGES = "openssh-server openssh-client iproute2 procps util-linux"


class Cluster:
    def __init__(self, folder):
        if not (SSHD and all(map(shutil.which, ["ssh", "unshare", "nsenter", "ip", "ps"]))):
            missing("an OpenSSH server on Linux", f"sudo apt-get install {PACKAGES}")
        self.folder = folder
        self.hosts = {}
        self.key = folder / "key"
        self.authorized_keys = folder / "authorized_keys"
        self.known_hosts = folder / "known_hosts"
        self.ssh_config = folder / "ssh_config"
        self._started = []
        self.authorized_keys.write_text(make_key(self.key) + "\n")
        self._write_ssh_config()
        self._network = self._make_network()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            with process:
                process.kill()
        for host in self.hosts.values():
            host.power_off()
        self._network.close()

    def add_host(self, name, *sshd_settings, mounts=None):
        """`mounts` maps paths on the host, such as /etc/passwd, to what it sees there instead."""
        host = self.hosts[name] = Host(self, name, 2201 + len(self.hosts), sshd_settings)
        host.mounts.update(mounts or {})
        with (self.folder / "hosts").open("a") as file:
            print("127.0.0.1", name, file=file)
        with self.known_hosts.open("a") as file:
            print(f"[{name}]:{host.port}", host.keys["ed25519"], file=file)
        self._write_ssh_config()
        host.boot()
        return host

    def inside(self, *command):
        """`command`, made to run in the cluster's network, as on its login node."""
        return [*self._network.enter, f"--wd={REPOSITORY}", *map(str, command)]

    def run(self, *command, **options):
        defaults = {"input": "", "capture_output": True, "text": True, "timeout": 150}
        return subprocess.run(self.inside(*command), **defaults | options)

    def start(self, *command, **options):
        """Like `run`, but returns the process, which ends with the cluster at the latest."""
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "text": True}
        self._started.append(subprocess.Popen(self.inside(*command), **defaults | options))
        return self._started[-1]

    def runwatch(self, *arguments):
        return self.run(RUNWATCH, "-F", self.ssh_config, *arguments)

    def snapshot(self, *arguments):
        done = self.runwatch("--once", "--format", "json", *arguments)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def _make_network(self):
        (self.folder / "hosts").write_text("127.0.0.1 localhost\n")
        # With names looked up only in that file, an unknown one fails at once, without a query.
        (self.folder / "nsswitch.conf").write_text("hosts: files\npasswd: files\ngroup: files\n")
        setup = f"""
            ip link set lo up
            cd {shlex.quote(str(self.folder))}
            mount --bind hosts /etc/hosts
            mount --bind nsswitch.conf /etc/nsswitch.conf
            mount -t tmpfs -o mode=755 tmpfs /run
            mkdir -m 755 /run/sshd
        """
        user = [] if AS_ROOT else ["--user", "--map-root-user"]
        try:
            return Namespaces(["unshare", *user, "--net", "--mount"], setup)
        except OSError as error:
            missing(f"namespaces ({error})", "run as root, or allow unprivileged user namespaces")

    def _write_ssh_config(self):
        lines = [f"Host {host.name}\n  Port {host.port}" for host in self.hosts.values()]
        lines += [
            "Host *",
            f"  User {USER}",
            f"  IdentityFile {self.key}",
            "  IdentityAgent none",
            f"  UserKnownHostsFile {self.known_hosts}",
            "  GlobalKnownHostsFile none",
            "  UpdateHostKeys no",
            "  BatchMode yes",
        ]
        self.ssh_config.write_text("\n".join(lines) + "\n")


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        names = [cluster.add_host(name).name for name in ("node01", "node02")]
        config = cluster.ssh_config
        print("Watch it: ", shlex.join(cluster.inside(RUNWATCH, "-F", config, *names)))
        print("Log in:   ", shlex.join(cluster.inside("ssh", "-F", config, names[0])))
        print("Ctrl-C ends it.", flush=True)
        with contextlib.suppress(KeyboardInterrupt):
            signal.pause()


if __name__ == "__main__":
    main()
