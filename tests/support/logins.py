"""Log in to a test cluster as a user would: with or without a terminal, by key or by password."""

import contextlib
import os
import pty
import select
import subprocess
import sys
import termios

from tests.support.host import USER
from tests.support.waiting import wait_for

PASSWORD = "correct horse"
SAY_HOSTNAME = [sys.executable, "-m", "tests.support.say_hostname"]


class Client:
    def __init__(self, cluster, folder):
        self._cluster = cluster
        self._config = folder / "config"

    def configure(self, config="", key=None):
        """`config` comes before the cluster's own settings, and so wins."""
        usual = self._cluster.ssh_config.read_text()
        usual = usual.replace(str(self._cluster.key), str(key or self._cluster.key))
        self._config.write_text(f"{config}\n{usual}")
        return self._config

    def log_in(self, *arguments, config="", key=None, prefix=()):
        """With no terminal. Returns a line for each target: its host name, or why not."""
        command = [*prefix, *SAY_HOSTNAME, "-F", self.configure(config, key), *arguments]
        done = self._cluster.run(*command, start_new_session=True)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    def at_terminal(self, *arguments, config="", key=None, program=SAY_HOSTNAME):
        config = self.configure(f"BatchMode no\n{config}", key)
        return Dialogue(self._cluster, [*program, "-F", config, *arguments])


class Dialogue:
    """A program on a terminal of its own."""

    def __init__(self, cluster, command):
        self._terminal, theirs = pty.openpty()
        self._shown = b""
        self._seen = 0
        streams = dict.fromkeys(["stdin", "stdout", "stderr"], theirs)
        self._process = cluster.start("setsid", "--ctty", "env", "TERM=xterm", *command, **streams)
        os.close(theirs)

    @property
    def shown(self):
        with contextlib.suppress(OSError):
            while select.select([self._terminal], [], [], 0)[0]:
                self._shown += os.read(self._terminal, 1 << 16)
        return self._shown.decode(errors="replace")

    @property
    def echoes(self):
        return bool(termios.tcgetattr(self._terminal)[3] & termios.ECHO)

    def sees(self, text):
        try:
            wait_for(lambda: text in self.shown[self._seen :], text, pause_s=0.02)
        except AssertionError as error:
            raise AssertionError(f"{error}:\n{self.shown}") from None
        self._seen = self.shown.index(text, self._seen) + len(text)

    def press(self, keys):
        os.write(self._terminal, keys.encode())

    def answer(self, question, answer):
        self.sees(question)
        self.press(f"{answer}\n")

    def last_lines(self, count):
        """Once the program has ended."""
        wait_for(lambda: self.shown and self._process.poll() is not None, "the program's end")
        return self.shown.splitlines()[-count:]


def accounts(folder, password=PASSWORD, shell="/bin/sh", second_factor=""):
    """Mounts that give one host an account database and a PAM stack of its own."""
    (folder / "pam.d").mkdir(parents=True)
    hashed = subprocess.check_output(["openssl", "passwd", "-6", password], text=True).strip()
    (folder / "passwd").write_text(
        f"{USER}:x:{os.getuid()}:{os.getgid()}::/:{shell}\nsshd:x:65533:65533::/:/bin/false\n"
    )
    (folder / "shadow").write_text(f"{USER}:{hashed}:19000::::::\n")
    (folder / "pam.d/sshd").write_text(
        f"auth requisite pam_unix.so nodelay\n{second_factor}\n"
        "account required pam_permit.so\nsession required pam_permit.so\n"
    )
    return {f"/etc/{name}": folder / name for name in ("passwd", "shadow", "pam.d")}


def log_of(*hosts):
    """Returns a function that counts a text in what the servers have logged since."""
    starts = [len(host.sshd_log.read_text()) for host in hosts]
    logs = list(zip(hosts, starts, strict=True))
    return lambda text: sum(host.sshd_log.read_text()[start:].count(text) for host, start in logs)
