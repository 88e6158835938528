"""What helpers and forks cost, how fast a large family is read, and a long soak."""

import os
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from measure import (MB, MTRACER, OUTPUT, ROOT, Job, collector_of, compiled, converse, directory_of, interleave,
                     measure, median, mtracer_json, status_bytes, target, traced)

ARENA_ALIGNMENT = 64 << 20


def run_families(rounds: int, _peers: bool) -> None:
    helpers = 300
    script = Job(["bash", "-c", f"for ((i = 0; i < {helpers}; i++)); do /bin/echo; done"])
    costs = interleave({"plain": script, "traced": traced(script)}, rounds)
    target("added for each helper that leaves no files", (median(costs["traced"]) - median(costs["plain"])) / helpers * 1e3, 5, " ms")
    results = []
    server = Job([compiled(ROOT / "bench/programs/forker.c")], drive=lambda process: results.append(converse(process).split()))
    for job in (server, traced(server)):
        measure(job)
    print(f"a server with 1,000,000 blocks that forks 100 times a second: its longest turn is {results[0][1]} ms untraced, {results[1][1]} ms traced")
    target("forks a second that it keeps up", float(results[1][0]), 99, at_least=True)


def run_workers(rounds: int, _peers: bool) -> None:
    measure(traced(Job([compiled(ROOT / "bench/programs/workers.c")])))
    print(f"{len(list(OUTPUT.glob('*/0*.snap'))):,} snapshots in {len(list(OUTPUT.iterdir())):,} directories")
    for command in (["list"], ["print"], ["diff"], ["trend"], ["html", "-o", "page.html"], ["export", "-f", "pprof"]):
        costs = [measure(Job([MTRACER, *command, "."]), keep_output=True) for _ in range(rounds)]
        target(f"{command[0]} of that family", median(costs), 5, " s")


def bytes_outside_arenas(pid: int) -> int:
    """Resident bytes, without the main heap and the arenas that glibc aligns to 64 MiB."""
    total, is_arena = 0, False
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        fields = line.split()
        if not fields[0].endswith(":"):
            is_arena = fields[5:] == ["[heap]"] or (not fields[5:] and int(fields[0].split("-")[0], 16) % ARENA_ALIGNMENT == 0)
        elif fields[0] == "Rss:" and not is_arena:
            total += int(fields[1]) * 1024
    return total


def run_soak(_rounds: int, _peers: bool) -> None:
    seconds = int(os.environ.get("SOAK_SECONDS", "600"))
    sizes: dict[str, list[int]] = {"collector": [], "outside": [], "traced": [], "untraced": []}
    outcome: list[int] = []
    command = [compiled(ROOT / "bench/programs/soak.c"), compiled(ROOT / "tests/programs/plugin.c", "-shared", "-fPIC")]

    def drive(process: "subprocess.Popen[str]") -> None:
        converse(process)
        collector = collector_of(process.pid)
        # The program's own arenas fragment as it runs, so an untraced twin runs beside it.
        with subprocess.Popen(command, text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as twin:
            converse(twin)
            for _ in range(seconds):
                time.sleep(1)
                process.send_signal(signal.SIGUSR1)
                sizes["collector"].append(status_bytes(collector, "RssAnon"))
                sizes["outside"].append(bytes_outside_arenas(process.pid))
                sizes["traced"].append(status_bytes(process.pid, "VmRSS"))
                sizes["untraced"].append(status_bytes(twin.pid, "VmRSS"))
            converse(twin, "stop")
        outcome.extend([process.pid, *map(int, converse(process, "stop").split())])

    def quarters(series: list[int], summary: Callable[[list[int]], float] = max) -> tuple[float, float]:
        return summary(series[:seconds // 4]) / MB, summary(series[-seconds // 4:]) / MB

    measure(traced(Job(command, drive=drive)))
    pid, *expected = outcome
    report = mtracer_json("print", directory_of(pid), "--focus", "^counted_block$")
    found = [sum(stack[figure] for stack in report["stacks"]) for figure in ("live_bytes", "live_blocks", "allocated_blocks")]
    print(f"{seconds} s, {found[2]:,} counted allocations, {len(list(directory_of(pid).glob('0*.snap')))} snapshots")
    for name in ("untraced", "traced"):
        early, late = quarters(sizes[name])
        print(f"the whole program, {name}: at most {early:.1f} MB in the first quarter and {late:.1f} MB in the last, {late / early:.2f}x")
    target("figures that are wrong or marked inexact", sum(a != b for a, b in zip(found, expected)) + (not report["exact"]), 0)
    added = [a - b for a, b in zip(sizes["traced"], sizes["untraced"])]
    for name, (early, late) in {"collector's memory": quarters(sizes["collector"]),
                                "program's memory outside malloc's arenas": quarters(sizes["outside"]),
                                "program's median memory above its untraced twin's": quarters(added, statistics.median)}.items():
        target(f"{name}, last quarter ({late:.1f} MB) over first", late / early, 1.1, "x")
