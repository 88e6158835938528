"""One incident's folder, programs and processes."""

import contextlib
import fcntl
import os
import pty
import shutil
import signal
import socket
import struct
import subprocess
import termios
import threading
import time
import urllib.error
import urllib.request
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from measure import MTRACER, SCRATCH, WORKLOADS

SOURCES = WORKLOADS / "incidents"
FOLDER = SCRATCH / "incidents"
PYTHON = "/usr/bin/python3"
COLUMNS, LINES = 120, 30
WORK_PAUSE_SECONDS = 0.5
INSTALLING = threading.Lock()


def conda(*packages: str) -> Path:
    """The prefix that has those packages of conda-forge's."""
    prefix = SCRATCH / "conda" / packages[-1].partition("=")[0]
    with INSTALLING:
        if not prefix.exists():
            subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages], check=True)
    return prefix


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as server:
        return int(server.getsockname()[1])


def await_port(port: int) -> None:
    deadline = time.monotonic() + 60
    while time.monotonic() < deadline:
        with contextlib.suppress(ConnectionError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)
    raise TimeoutError(f"nothing listens on port {port}")


def request(port: int, paths: Iterable[str]) -> None:
    await_port(port)
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for path in paths:
        with contextlib.suppress(urllib.error.HTTPError), opener.open(f"http://127.0.0.1:{port}{path}") as reply:
            reply.read()


class Scene:
    def __init__(self, name: str, **environment: str) -> None:
        self.folder = FOLDER / name.replace(" ", "_")
        self.environment = os.environ | environment  # of all that it starts
        self.started: list[subprocess.Popen[str]] = []

    def __enter__(self) -> "Scene":
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.started:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def do(self, *command: object, **environment: str) -> str:
        return subprocess.run(list(map(str, command)), cwd=self.folder, env=os.environ | environment, check=True, text=True, capture_output=True).stdout

    def build(self, source: str, *flags: str) -> str:
        program = self.folder / Path(source).stem
        self.do("g++" if source.endswith(".cc") else "gcc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", SOURCES / source, "-o", program, *flags)
        return str(program)

    def start(self, *command: object, **environment: str) -> "subprocess.Popen[str]":
        self.started.append(subprocess.Popen(list(map(str, command)), cwd=self.folder, env=self.environment | environment, text=True,
                                             stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True))
        return self.started[-1]

    def trace(self, *command: object, **environment: str) -> "subprocess.Popen[str]":
        """Its files go in the folder `heap`. Options of `mtracer run` may come first."""
        return self.start(MTRACER, "run", "--quiet", "--dir", "heap", *command, **environment)

    def mtracer(self, *arguments: object) -> str:
        return self.do(MTRACER, *arguments)

    def screen(self, *arguments: object) -> str:
        """The first screen that mtracer shows on a terminal."""
        ours, theirs = pty.openpty()
        fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", LINES, COLUMNS, 0, 0))
        environment = {name: value for name, value in os.environ.items() if name != "COLUMNS"} | {"NO_COLOR": "1"}
        shown = b""
        with subprocess.Popen([MTRACER, *map(str, arguments)], cwd=self.folder, env=environment, stdin=theirs, stdout=theirs, stderr=subprocess.DEVNULL):
            os.close(theirs)
            with contextlib.suppress(OSError):
                while piece := os.read(ours, 65536):
                    shown += piece
        os.close(ours)
        return "\n".join(shown.decode(errors="replace").splitlines()[:LINES]) + "\n"

    def why(self, pid: int, *options: object, seconds: int = 3, work: Callable[[], object] | None = None) -> str:
        """Watches the process, which is given the work over and over. Its snapshots go in `heap`."""
        is_over = threading.Event()

        def keep_working() -> None:
            while work and not is_over.wait(WORK_PAUSE_SECONDS):
                work()

        if work:
            work()
        with ThreadPoolExecutor(1) as pool:
            working = pool.submit(keep_working)
            try:
                return self.screen("why", pid, "--for", f"{seconds}s", "--dir", "heap", *options)
            finally:
                is_over.set()
                working.result()


@dataclass(frozen=True)
class Incident:
    name: str
    look: Callable[[Scene], str]  # by the manual's shortest way; gives the first screen
    answer: Sequence[str]  # see score.py
    needs: Sequence[str] = ()
    is_judged: bool = False  # against a run with stale words wiped
    is_alone: bool = False  # it fills /dev/shm, which the others would see
