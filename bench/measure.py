"""Runs a command with everything that it starts, and measures the whole."""

import ctypes
import json
import os
import re
import shutil
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
WORKLOADS = ROOT / "bench/workloads"
SCRATCH = BUILD / "bench"
OUTPUT = SCRATCH / "output"
MTRACER = str(BUILD / "mtracer")
PR_SET_CHILD_SUBREAPER = 36
MB = 1e6


@dataclass(frozen=True)
class Job:
    command: Sequence[str]
    environment: Mapping[str, str] = field(default_factory=dict)
    drive: Callable[["subprocess.Popen[str]"], None] | None = None  # its own CPU is not counted


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    peaks: Mapping[str, int]  # the most resident bytes, by process name, if they were watched


def traced(job: Job, **settings: str) -> Job:
    variables = {f"MTRACE_{name.upper()}": value for name, value in settings.items()}
    return replace(job, environment={**job.environment, **variables, "LD_PRELOAD": str(BUILD / "libmtrace.so")})


def under_heaptrack(job: Job) -> Job:
    return replace(job, command=["heaptrack", "-o", "heaptrack.out", *job.command])


def status_bytes(pid: int, name: str) -> int:
    found = re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) * 1024 if found else 0


def watch_memory(pid: int, peaks: dict[str, int]) -> None:
    try:
        for child in map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split()):
            name = Path(f"/proc/{child}/comm").read_text().strip()
            peaks[name] = max(peaks.get(name, 0), status_bytes(child, "VmHWM"))
            watch_memory(child, peaks)
    except OSError:
        pass  # it has just ended


def measure(job: Job, watch: bool = False, keep_output: bool = False) -> Cost:
    """Time runs until the last process has gone, so until the files are whole."""
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    if not keep_output:
        shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir(parents=True, exist_ok=True)
    peaks: dict[str, int] = {}
    done = threading.Event()

    def keep_watching() -> None:
        while watch and not done.wait(0.001):
            watch_memory(os.getpid(), peaks)

    watcher = threading.Thread(target=keep_watching, daemon=True)
    watcher.start()
    pipe = subprocess.PIPE if job.drive else subprocess.DEVNULL
    start, cpu = time.perf_counter(), 0.0
    process = subprocess.Popen(job.command, env={**os.environ, **job.environment}, cwd=OUTPUT, text=True,
                               stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
    try:
        if job.drive:
            job.drive(process)
    except BaseException:
        process.kill()
        raise
    try:
        while True:
            pid, status, usage = os.wait4(-1, 0)
            cpu += usage.ru_utime + usage.ru_stime
            if pid == process.pid:
                process.returncode = status
    except ChildProcessError:
        wall = time.perf_counter() - start
    done.set()
    watcher.join()
    if process.returncode:
        sys.exit(f"failed with wait status {process.returncode}: {' '.join(job.command)}")
    return Cost(wall, cpu, peaks)


def interleave(jobs: Mapping[str, Job], rounds: int) -> dict[str, list[Cost]]:
    """Each round runs every job once, starting one further along."""
    names = list(jobs)
    costs: dict[str, list[Cost]] = {name: [] for name in names}
    for number in range(rounds):
        for name in names[number % len(names):] + names[:number % len(names)]:
            costs[name].append(measure(jobs[name]))
    return costs


def ratio(costs: Iterable[Cost], base: Iterable[Cost], figure: str = "wall") -> float:
    """The median over the rounds of the ratio within a round."""
    return float(statistics.median(getattr(a, figure) / getattr(b, figure) for a, b in zip(costs, base)))


def median(costs: Iterable[Cost], figure: str = "wall") -> float:
    return float(statistics.median(getattr(cost, figure) for cost in costs))


def compiled(source: Path, *flags: str) -> str:
    SCRATCH.mkdir(parents=True, exist_ok=True)
    program = SCRATCH / source.stem
    subprocess.run(["gcc", "-O2", "-g", "-pthread", "-D_GNU_SOURCE", f"-I{ROOT}/include", source, "-o", program, *flags], check=True)
    return str(program)


def mtracer(*arguments: object) -> str:
    return subprocess.run([MTRACER, *map(str, arguments)], cwd=OUTPUT, check=True, text=True, stdout=subprocess.PIPE).stdout


def mtracer_json(*arguments: object) -> Any:
    return json.loads(mtracer(*arguments, "--json"))


def directory_of(pid: int) -> Path:
    return next(OUTPUT.glob(f"mtrace.*.{pid}"))


def collector_of(pid: int) -> int:
    return int(next(row["collector_pid"] for row in mtracer_json("ps")["processes"] if row["pid"] == pid))


def converse(process: "subprocess.Popen[str]", line: str | None = None) -> str:
    """Sends a line, if there is one, and returns the next that the program prints."""
    assert process.stdin and process.stdout
    if line is not None:
        print(line, file=process.stdin, flush=True)
    return str(process.stdout.readline())


def target(what: str, measured: float, limit: float, unit: str = "", at_least: bool = False) -> None:
    met = measured >= limit if at_least else measured <= limit
    print(f"{'met   ' if met else 'MISSED'} {what}: {measured:.3g}{unit} (target: at {'least' if at_least else 'most'} {limit:.3g}{unit})", flush=True)
