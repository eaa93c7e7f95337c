"""Running `graphkiln serve` for a test, and watching its processes and its network."""

import contextlib
import ctypes
import fcntl
import http.client
import ipaddress
import json
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

CLONE_NEWNET = 0x40000000
SIOCSIFFLAGS, IFF_UP = 0x8914, 1
NET = Path("/proc/thread-self/net")
PATIENCE = 180


def unroutable_attempts() -> int:
    """Connections and datagrams for which this thread's network had no route."""
    names, values = (line.split() for line in (NET / "snmp").read_text().splitlines()[:2])
    six = (NET / "snmp6").read_text() if (NET / "snmp6").exists() else ""
    return int(values[names.index("OutNoRoutes")]) + sum(map(int, re.findall(r"Ip6OutNoRoutes\s+(\d+)", six)))


def listening_addresses() -> list:
    addresses = []
    for table in filter(Path.exists, (NET / "tcp", NET / "tcp6")):
        for _, local, _, state, *_ in map(str.split, table.read_text().splitlines()[1:]):
            if state == "0A":
                words = [int(word, 16) for word in re.findall(".{8}", local.partition(":")[0])]
                address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
                addresses.append(getattr(address, "ipv4_mapped", None) or address)
    return addresses


@contextlib.contextmanager
def loopback_only():
    """Moves this thread, and what it starts, to a network that has only loopback.

    Gives a function that counts the attempts to reach anything else, or None without the privilege.
    """
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outer:
        if libc.unshare(CLONE_NEWNET) != 0:
            yield None
            return
        try:
            with socket.socket(type=socket.SOCK_DGRAM) as probe:
                # Loopback is still down, so this shows that the kernel counts.
                probe.connect_ex(("127.0.0.1", 1))
                before = unroutable_attempts()
                fcntl.ioctl(probe, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
            yield (lambda: unroutable_attempts() - before) if before else None
        finally:
            assert libc.setns(outer.fileno(), CLONE_NEWNET) == 0


def wait_until(condition, what: str) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.1)


def title(pid: int) -> str:
    """Empty once the process has ended."""
    try:
        return Path(f"/proc/{pid}/cmdline").read_text()
    except OSError:
        return ""


def descendants(root: int) -> list[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    family = [root]
    for member in family:
        family += [pid for pid, parent in parents.items() if parent == member]
    return family[1:]


def replica_processes(root: int) -> list[int]:
    return [pid for pid in descendants(root) if title(pid).startswith("ray::ServeReplica")]


@contextlib.contextmanager
def python_process(*arguments, **environment):
    """Ends it afterwards, and waits for all that it started to end too."""
    # pytest's folders have paths too long for Ray's sockets.
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        process = subprocess.Popen(
            [sys.executable, *map(str, arguments)],
            stdout=subprocess.PIPE,
            text=True,
            env=os.environ | {"RAY_TMPDIR": folder} | environment,
        )
        try:
            yield process
        finally:
            family = descendants(process.pid)
            process.terminate()
            try:
                process.communicate(timeout=PATIENCE)
            finally:
                process.kill()
            wait_until(lambda: not any(map(title, family)), "its processes have ended")


class Server:
    def __init__(self, process: subprocess.Popen) -> None:
        self.process, self.output = process, ""
        while not (found := re.search(r"Serving http://(\S+?)/v2", self.output)):
            line = process.stdout.readline()
            assert line, f"the server ended after printing: {self.output}"
            self.output += line
        self.address = found[1]

    def ask(self, path: str, body=None, headers=None) -> tuple[int, dict]:
        with contextlib.closing(http.client.HTTPConnection(self.address, timeout=PATIENCE)) as connection:
            text = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, text, headers or {})
            response = connection.getresponse()
            return response.status, json.load(response)


@contextlib.contextmanager
def serve(*arguments, **environment):
    with python_process("-m", "graphkiln", "serve", *arguments, "--port", 0, **environment) as process:
        yield Server(process)
    assert process.returncode == 0
