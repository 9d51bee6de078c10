"""Linux namespaces that last as long as a pipe, and so never outlive the tests."""

import os
import subprocess

AS_ROOT = os.getuid() == 0


class Namespaces:
    """Runs `setup` in new namespaces, then holds them open."""

    def __init__(self, unshare, setup):
        script = f"set -e\n{setup}\necho ready\ncat >/dev/null"
        self._holder = subprocess.Popen(
            [*unshare, "sh", "-c", script],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        said = []
        for line in self._holder.stdout:
            if line == "ready\n":
                return
            said.append(line.strip())
        self.close()
        raise OSError(" ".join(said))

    @property
    def enter(self):
        """What to put before a command to give it this network and these mounts."""
        user = [] if AS_ROOT else ["--user", "--preserve-credentials"]
        return ["nsenter", f"--target={self._holder.pid}", *user, "--net", "--mount"]

    def close(self):
        """Where the holder has a process table of its own, everything in that ends with it."""
        self._holder.stdin.close()
        self._holder.wait(60)
        self._holder.stdout.close()
