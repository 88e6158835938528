"""Many blocks, many stacks, many events."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from measure import MB, MTRACER, OUTPUT, ROOT, Job, collector_of, compiled, converse, directory_of, measure, mtracer, status_bytes, target, traced

Process = subprocess.Popen[str]
Result = TypeVar("Result")
OTHER_ALLOCATORS = ("libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so")


def with_holder(arguments: list[int], observe: Callable[[Process], Result], is_traced: bool = True) -> Result:
    """Calls `observe` once the holder has all its blocks."""
    results = []

    def drive(process: Process) -> None:
        converse(process)
        results.append(observe(process))
        converse(process, "q")

    job = Job([compiled(ROOT / "bench/programs/holder.c"), *map(str, arguments)], drive=drive)
    measure(traced(job) if is_traced else job)
    return results[0]


def timed(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def while_running(process: Process, mode: str, action: Callable[[], object]) -> tuple[float, float]:
    """The seconds that the action takes, and the holder's longest pause meanwhile in milliseconds."""
    assert process.stdin
    print(mode, file=process.stdin, flush=True)
    time.sleep(0.02)
    return timed(action), float(converse(process, ""))


def collector_peak(process: Process) -> int:
    mtracer("snap", process.pid)
    return status_bytes(collector_of(process.pid), "VmHWM")


def signal_and_wait(process: Process, number: int) -> None:
    path = directory_of(process.pid) / f"{number:04}.massif"
    process.send_signal(signal.SIGUSR1)
    while not path.exists():
        time.sleep(0.001)


def many_blocks(rounds: int) -> None:
    peaks, seconds = {}, {}
    for blocks in (10_000_000, 100_000_000):
        start = time.perf_counter()
        peaks[blocks], seconds[blocks] = with_holder([blocks, 3], lambda process: (collector_peak(process), time.perf_counter() - start))
    target("collector's whole peak for each of 10 million blocks", peaks[10_000_000] / 10_000_000, 16, " B")
    target("memory for ten times the blocks", peaks[100_000_000] / peaks[10_000_000], 12, "x")
    target("time for ten times the blocks", seconds[100_000_000] / seconds[10_000_000], 12, "x")

    runs = with_holder([10_000_000, 3], lambda process: [
        while_running(process, "s", lambda: signal_and_wait(process, number)) for number in range(1, rounds + 1)])
    target("signal to finished files, 10 million blocks", statistics.median(run[0] for run in runs) * 1e3, 250, " ms")
    target("the program's longest pause meanwhile", statistics.median(run[1] for run in runs), 10, " ms")


def inside_the_program() -> None:
    def after_work(process: Process) -> int:
        converse(process, "2000000")
        return status_bytes(process.pid, "VmHWM")

    target("memory added inside a program with one busy thread", (with_holder([1000, 3], after_work) - with_holder([1000, 3], after_work, False)) / MB, 9,
           " MB")


def many_stacks() -> None:
    def observe(process: Process) -> tuple[float, float]:
        snapshot = max(timed(lambda: mtracer("snap", process.pid)) for _ in range(2))
        return snapshot, timed(lambda: mtracer("diff", directory_of(process.pid)))

    snapshot, diff = with_holder([500_000, 19], observe)
    target("a snapshot of 500,000 stacks", snapshot, 3, " s")
    target("a diff of 500,000 stacks", diff, 2, " s")


def many_events() -> None:
    def after(process: Process, pairs: int) -> tuple[int, int]:
        converse(process, str(pairs))
        return collector_peak(process), sum(path.stat().st_size for path in directory_of(process.pid).iterdir() if not path.name.startswith("0001"))

    early, late = with_holder([1000, 3], lambda process: (after(process, 50_000_000), after(process, 450_000_000)))
    target(f"collector's memory after 1 billion events ({late[0] / MB:.1f} MB) over 100 million", late[0] / early[0], 1.1, "x")
    target(f"disk after 1 billion events ({late[1] / 1e3:.0f} kB) over 100 million", late[1] / early[1], 2, "x")


def run_scale(rounds: int, _peers: bool) -> None:
    many_blocks(rounds)
    inside_the_program()
    many_stacks()
    many_events()


@dataclass(frozen=True)
class ScanCost:
    seconds: float
    pause_ms: float
    peak_bytes: float  # of the scanner


def scan_once(process: Process, mtracer_path: str) -> ScanCost:
    """`leaks` on the holder."""
    peaks = []

    def scan() -> None:
        scanner = subprocess.Popen([mtracer_path, "leaks", str(process.pid), "--fail-over", "0", "--dir", OUTPUT], stdout=subprocess.DEVNULL)
        _, scanner.returncode, usage = os.wait4(scanner.pid, 0)
        assert not scanner.returncode
        peaks.append(usage.ru_maxrss * 1024)

    seconds, pause_ms = while_running(process, "w", scan)
    return ScanCost(seconds, pause_ms, peaks[0])


def mean_cost(costs: list[ScanCost]) -> ScanCost:
    return ScanCost(statistics.mean(cost.seconds for cost in costs), statistics.mean(cost.pause_ms for cost in costs),
                    statistics.mean(cost.peak_bytes for cost in costs))


def scan_cost(arguments: list[int], rounds: int, is_traced: bool = True) -> ScanCost:
    """The medians."""
    runs = with_holder(arguments, lambda process: [scan_once(process, MTRACER) for _ in range(rounds)], is_traced)
    return ScanCost(*(statistics.median(getattr(run, figure) for run in runs) for figure in ("seconds", "pause_ms", "peak_bytes")))


def run_leaks(rounds: int, _peers: bool) -> None:
    blocks = 10_000_000
    small = scan_cost([blocks, 3, 68], rounds)
    target("a scan of 1 GB in 10 million blocks", small.seconds, 5, " s")
    target("the scanner's peak for each block", small.peak_bytes / blocks, 64, " B")
    print(f"the program's pause in it: {small.pause_ms:.0f} ms (--against compares that with another build's)")
    available = int(Path("/proc/meminfo").read_text().split("MemAvailable:")[1].split()[0]) * 1024
    factor = min(10, available // (blocks * 215))  # the heap, the model and the scan
    large = scan_cost([factor * blocks, 3, 68], 1)
    for what, figure in (("time", "seconds"), ("pause", "pause_ms"), ("memory", "peak_bytes")):
        target(f"{what} for {factor} times the heap", getattr(large, figure) / getattr(small, figure), factor * 1.2, "x")
    full = scan_cost([blocks, 3, 68, 1], rounds)
    target(f"a scan of 1 GB full of pointers, with a pause of {full.pause_ms:.0f} ms and {full.peak_bytes / MB:.0f} MB", full.seconds, 12, " s")


def run_inspect(rounds: int, _peers: bool) -> None:
    cost = scan_cost([10_000_000, 3, 68], rounds, is_traced=False)
    target("an inspection of 1 GB in 10 million blocks", cost.seconds, 8, " s")
    print(f"the program's pause in it: {cost.pause_ms:.0f} ms; mtracer's peak: {cost.peak_bytes / MB:.0f} MB")

    def compare_all(glibcs: Process) -> None:
        for library in OTHER_ALLOCATORS:
            compare_with_glibc(glibcs, library, rounds)

    with_holder([10_000_000, 3, 68], compare_all, False)


def compare_with_glibc(glibcs: Process, library: str, rounds: int) -> None:
    """Two holders wait side by side, and are inspected in turns."""
    def inspect(process: Process) -> float:
        return timed(lambda: mtracer("inspect", process.pid, "--dir", OUTPUT))

    with subprocess.Popen(glibcs.args, env={**os.environ, "LD_PRELOAD": library}, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        converse(other)
        inspect(other)  # the first use of free memory costs a virtual machine more
        ratios = [inspect(other) / inspect(glibcs) for _ in range(rounds)]
        other.kill()
    target(f"the same under {library}, over glibc (from {min(ratios):.2f} to {max(ratios):.2f})", statistics.median(ratios), 1.25, "x")


def run_scan_against(build: Path, rounds: int, is_traced: bool) -> None:
    """Two holders wait side by side. A round scans them in the order A B B A, as a scan's cost depends on the one before it."""
    def compare(ours: Process) -> list[tuple[ScanCost, ScanCost]]:
        preload = {"LD_PRELOAD": str(build / "libmtrace.so")} if is_traced else {}
        with subprocess.Popen(ours.args, env={**os.environ, **preload}, cwd=OUTPUT, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as theirs:
            converse(theirs)
            other = str(build / "mtracer")
            scan_once(theirs, other)  # the first use of free memory costs a virtual machine more
            pairs = []
            for _ in range(rounds):
                first = scan_once(ours, MTRACER)
                middle = [scan_once(theirs, other), scan_once(theirs, other)]
                pairs.append((mean_cost([first, scan_once(ours, MTRACER)]), mean_cost(middle)))
            return pairs

    pairs = with_holder([10_000_000, 3, 68], compare, is_traced)
    for what, figure in (("time", "seconds"), ("pause", "pause_ms"), ("peak memory", "peak_bytes")):
        ratios = [getattr(ours, figure) / getattr(theirs, figure) for ours, theirs in pairs]
        target(f"a scan's {what} over the other build's (from {min(ratios):.2f} to {max(ratios):.2f})", statistics.median(ratios), 1, "x")


def run_snapshot_against(build: Path, rounds: int) -> None:
    """Two holders wait side by side, and take snapshots in turn."""
    def compare(ours: Process) -> list[float]:
        with subprocess.Popen(ours.args, env={**os.environ, "LD_PRELOAD": str(build / "libmtrace.so")}, cwd=OUTPUT, text=True,
                              stdin=subprocess.PIPE, stdout=subprocess.PIPE) as theirs:
            converse(theirs)
            return [timed(lambda: signal_and_wait(ours, number)) / timed(lambda: signal_and_wait(theirs, number)) for number in range(1, rounds + 1)]

    target("a snapshot of 10 million blocks over the other build's", statistics.median(with_holder([10_000_000, 3], compare)), 1.25, "x")
