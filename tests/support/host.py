"""One test host: a real OpenSSH server with a host name and a process table of its own."""

import os
import pwd
import shlex
import shutil
import subprocess
import sys

from tests.support.namespaces import AS_ROOT, Namespaces
from tests.support.waiting import wait_for

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
USER = pwd.getpwuid(os.getuid()).pw_name


def make_key(path, kind="ed25519", passphrase=""):
    """Returns the public half, as `TYPE BASE64`."""
    subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", passphrase, "-f", path], check=True)
    return " ".join(path.with_name(f"{path.name}.pub").read_text().split()[:2])


class Host:
    def __init__(self, cluster, name, port, sshd_settings):
        self.name = name
        self.port = port
        self.home = cluster.folder / name
        self.bin = self.home / "bin"  # first on the PATH: the place for stand-in tools
        self.sshd_log = self.home / "sshd.log"
        self.mounts = {}
        self._cluster = cluster
        self._namespaces = None
        self.bin.mkdir(parents=True)
        (self.bin / "python3").symlink_to(os.path.realpath(sys.executable))
        self.keys = {kind: make_key(self.home / kind, kind) for kind in ("ed25519", "ecdsa")}
        settings = [
            *sshd_settings,
            f"ListenAddress 127.0.0.1:{port}",
            *(f"HostKey {self.home / kind}" for kind in self.keys),
            f"AuthorizedKeysFile {cluster.authorized_keys}",
            f"SetEnv HOME={self.home} PATH={self.bin}:/usr/bin:/bin",
            "PasswordAuthentication no",
            "KbdInteractiveAuthentication no",
            "StrictModes no",
            "PidFile none",
        ]
        (self.home / "sshd_config").write_text("\n".join(settings) + "\n")

    def boot(self):
        # sshd takes a mapped root for the real one, so hand it our own identity again.
        ourselves = f"unshare --map-user={os.getuid()} --map-group={os.getgid()}"
        sshd = shlex.join([SSHD, "-D", "-f", f"{self.home}/sshd_config", "-E", str(self.sshd_log)])
        self.sshd_log.write_text("")
        unshare = ["unshare", "--pid", "--uts", "--mount", "--fork", "--mount-proc"]
        binds = (["mount", "--rbind", str(ours), path] for path, ours in self.mounts.items())
        mounts = "".join(f"{shlex.join(bind)}\n" for bind in binds)
        self._namespaces = Namespaces(
            self._cluster.inside(*unshare),
            f"{mounts}hostname {self.name}\n{'' if AS_ROOT else ourselves} {sshd} &",
        )
        said = wait_for(self.sshd_log.read_text, f"sshd on {self.name}")
        assert "Server listening" in said, said

    def power_off(self):
        """Ends every process on the host. `boot` brings it back."""
        if self._namespaces:
            self._namespaces.close()
            self._namespaces = None

    def run(self, command):
        """Runs a shell command in the host's home, over `ssh`, and returns its output."""
        config = self._cluster.ssh_config
        done = self._cluster.run("ssh", "-F", config, self.name, f"cd && {command}")
        assert done.returncode == 0, f"{command} on {self.name}: {done.stderr}"
        return done.stdout

    def start(self, command):
        """Leaves a shell command running. Returns its process group, as the host numbers it."""
        detached = f"setsid sh -c {shlex.quote(command)} </dev/null >/dev/null 2>&1"
        return int(self.run(f"{{ {detached} & }}; echo $!"))

    def processes(self):
        """The host's command lines, by process id."""
        rows = (line.split(maxsplit=1) for line in self.run("ps -eww -o pid=,args=").splitlines())
        return {int(pid): command for pid, command in rows}
