"""What helpers and forks cost, and a long soak."""

import os
import signal
import subprocess
import time

from measure import MB, ROOT, Job, collector_of, compiled, converse, directory_of, interleave, measure, median, mtracer_json, status_bytes, target, traced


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


def run_soak(_rounds: int, _peers: bool) -> None:
    seconds = int(os.environ.get("SOAK_SECONDS", "600"))
    sizes: list[tuple[int, int]] = []
    outcome: list[int] = []

    def drive(process: "subprocess.Popen[str]") -> None:
        converse(process)
        collector = collector_of(process.pid)
        for _ in range(seconds):
            time.sleep(1)
            process.send_signal(signal.SIGUSR1)
            sizes.append((status_bytes(collector, "RssAnon"), status_bytes(process.pid, "VmRSS")))
        outcome.extend([process.pid, *map(int, converse(process, "stop").split())])

    plugin = compiled(ROOT / "tests/programs/plugin.c", "-shared", "-fPIC")
    measure(traced(Job([compiled(ROOT / "bench/programs/soak.c"), plugin], drive=drive)))
    pid, *expected = outcome
    report = mtracer_json("print", directory_of(pid), "--focus", "^counted_block$")
    found = [sum(stack[figure] for stack in report["stacks"]) for figure in ("live_bytes", "live_blocks", "allocated_blocks")]
    print(f"{seconds} s, {found[2]:,} counted allocations, {len(list(directory_of(pid).glob('0*.snap')))} snapshots")
    target("figures that are wrong or marked inexact", sum(a != b for a, b in zip(found, expected)) + (not report["exact"]), 0)
    for side, name in enumerate(("collector", "program")):
        early, late = (max(size[side] for size in part) / MB for part in (sizes[:seconds // 4], sizes[-seconds // 4:]))
        target(f"{name}'s memory, last quarter ({late:.1f} MB) over first", late / early, 1.1, "x")
