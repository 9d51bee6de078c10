"""Containers made of real namespaces, and stand-ins for `docker exec` and `kubectl exec`."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support.namespaces import AS_ROOT
from tests.support.needs import missing
from tests.support.waiting import wait_for

# Like the real ones, it passes input on only with -i, and refuses -t without a terminal.
_EXEC = """#!/bin/sh
fail() { echo "$1" >&2; exit 1; }
tool=${0##*/} input=
shift
while case $1 in -*t*) fail "the input device is not a TTY" ;; -i) ;; *) false ;; esac; do
    input=yes; shift
done
name=${1#pod/}; shift
if [ "$tool" = kubectl ]; then
    [ "$1" = -- ] || fail "error: exec [POD] [COMMAND] is not supported anymore"; shift
    echo 'Defaulted container "main" out of: main, sidecar' >&2
    [ "$name" = theirs ] && fail 'Error from server (Forbidden): pods "theirs" is forbidden'
fi
[ -f "${0%/*}/$name.pid" ] || fail "Error: No such container: $name"
[ "$input" ] || exec </dev/null
PATH=${0%/*}/$name:/usr/bin:/bin exec nsenter -t "$(cat "${0%/*}/$name.pid")" USER -m -p "$@"
"""


class Runtime:
    """Each container has its own process ids, terminals and `work` folder."""

    def __init__(self, folder):
        self.bin, self.work = folder / "bin", folder / "work"
        self.bin.mkdir()
        self.work.mkdir()
        self._running = []
        self._shim = self.bin / "containerd-shim"
        shutil.copy("/bin/sh", self._shim)
        for tool in ("docker", "kubectl"):
            user = "" if AS_ROOT else "--user --preserve-credentials"
            (self.bin / tool).write_text(_EXEC.replace("USER", user))
            (self.bin / tool).chmod(0o755)

    def tools_of(self, name):
        """The folder that is first on this container's PATH."""
        return self.bin / name

    def run(self, name, command, **variables):
        """Starts `command` under the container's first process, whose output is a pipe."""
        self.tools_of(name).mkdir()
        (self.tools_of(name) / "python3").symlink_to(os.path.realpath(sys.executable))
        work = shlex.quote(str(self.work))
        script = (
            f"mount -t tmpfs tmpfs {work} && cd {work} && "
            "mount -t devpts -o newinstance,ptmxmode=666 devpts /dev/pts && "
            f"echo ready || exit\n{{ {command}\n}} &\nread line"
        )
        user = [] if AS_ROOT else ["--user", "--map-root-user"]
        container = subprocess.Popen(
            ["unshare", *user, "--pid", "--mount", "--fork", "--mount-proc", "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=os.environ | variables | {"PATH": f"{self.tools_of(name)}:/usr/bin:/bin"},
        )
        self._running.append(container)
        if (said := container.stdout.readline()) != b"ready\n":
            missing(f"namespaces ({said!r})", "run as root, or allow unprivileged user namespaces")
        with container.stdout as output:  # From here on, only the runtime holds the pipe.
            reader = [self._shim, "-c", "while read line; do :; done"]
            self._running.append(subprocess.Popen(reader, stdin=output))
        children = Path(f"/proc/{container.pid}/task/{container.pid}/children")
        first = int(wait_for(children.read_text, "the container's first process"))
        (self.bin / f"{name}.pid").write_text(str(first))
        return Path(f"/proc/{first}/root{self.work}")

    def close(self):
        for process in self._running:
            if process.stdin:
                process.stdin.close()
            process.wait(60)
