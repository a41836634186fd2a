"""Hosts and containers on one machine, inside the namespaces that `run` makes."""

import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

ROOT = Path(__file__).parents[2]
_numbers = itertools.count(2)


def call(*command, **options):
    """What a command prints. It must succeed."""
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
    return done.stdout


def eventually(check, seconds=120):
    """The first true value of `check()`."""
    deadline = time.monotonic() + seconds
    while not (value := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.2)
    return value


class Host:
    """A network namespace with its own address and loopback, on the login host's bridge."""

    def __init__(self, name):
        number = next(_numbers)
        self.name, self.address, self._space = name, f"10.77.0.{number}", f"host{number}"
        call("ip", "netns", "add", self._space)
        peer = ["peer", "name", "eth0", "netns", self._space]
        call("ip", "link", "add", self._space, "up", "master", "eth0", "type", "veth", *peer)
        call("ip", "-n", self._space, "address", "add", f"{self.address}/24", "dev", "eth0")
        for device in ("lo", "eth0"):
            call("ip", "-n", self._space, "link", "set", device, "up")
        self.answer_to(name)

    def answer_to(self, name):
        hosts = Path("/etc/hosts")
        others = [line for line in hosts.read_text().splitlines() if line.split()[1] != name]
        hosts.write_text("\n".join([*others, f"{self.address} {name}\n"]))

    def command(self, *command):
        named = ["unshare", "--uts", "sh", "-c", 'hostname "$0" && exec "$@"', self.name]
        return ["ip", "netns", "exec", self._space, *named, *command]

    def open_ports(self):
        """The ports on which other hosts can reach this one."""
        return open_ports(*self.command())


def open_ports(*prefix):
    lines = call(*prefix, "ss", "-Hltn").splitlines()
    sockets = [line.split()[3].rpartition(":") for line in lines]
    return {int(port) for address, _, port in sockets if address not in ("127.0.0.1", "[::1]")}


class Processes:
    """Background processes, each with a log. Leaving the context kills them."""

    def __init__(self, folder):
        self.folder, self._started = folder, []

    def start(self, name, *command, **options):
        with open(self.folder / f"{name}.log", "a") as log:
            options |= {"stdout": log, "stderr": log, "start_new_session": True}
            self._started.append(subprocess.Popen(list(map(str, command)), **options))
        return self._started[-1]

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in reversed(self._started):
            kill(process)


def kill(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def contained(command, user, environment, writable, read_only=None):
    """A command that sees a read-only Python and package, and mounts given as {inside: outside}."""
    system = ["/usr", "/bin", "/lib", "/lib64", "/sys", "/etc/hosts", "/etc/ld.so.cache"]
    software = [sys.base_prefix, sys.prefix, ROOT / "specclust_dask"]
    words = ["bwrap", "--dev", "/dev", "--proc", "/proc", "--perms", "1777", "--tmpfs", "/dev/shm"]
    for inside, outside in writable.items():
        words += ["--bind", outside, inside]
    for inside, outside in ({path: path for path in system + software} | (read_only or {})).items():
        words += ["--dir", Path(inside).parent, "--ro-bind-try", outside, inside]
    words += ["--remount-ro", "/", "--chdir", "/", "--cap-add", "ALL"]
    words += ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", "--inh-caps=-all"]
    variables = {"PATH": f"{Path(sys.executable).parent}:/usr/bin:/bin"} | environment
    return [*words, "env", "-i", *(f"{key}={value}" for key, value in variables.items()), *command]


def open_folder(path):
    """A new folder that any user can write to."""
    path.mkdir(parents=True)
    path.chmod(0o777)
    return path
