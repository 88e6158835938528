"""How far the checkpoint falls behind, and what an idle program costs."""

import time
from pathlib import Path

from measure import collector_of, converse, directory_of, mtracer_json, target
from scale import Process, timed, with_holder

IDLE_SECONDS = 20


def await_checkpoint(process: Process, live_bytes: int) -> None:
    """The .massif file is the later of the two, and is much the quicker to look into."""
    path = directory_of(process.pid) / "checkpoint.massif"
    while not path.exists() or f"mem_heap_B={live_bytes}\n" not in path.read_text():
        time.sleep(0.02)


def seconds_behind(process: Process, share: float) -> float:
    """The worst case: the heap grows by `share` just after a checkpoint."""
    live_bytes = next(row["live_bytes"] for row in mtracer_json("ps")["processes"] if row["pid"] == process.pid)
    await_checkpoint(process, live_bytes)
    gain = int(live_bytes * share)
    converse(process, f"g{gain}")
    return timed(lambda: await_checkpoint(process, live_bytes + gain))


def idle_share(process: Process) -> float:
    """The share of one core that the program and its collector take."""
    threads = [task for pid in (process.pid, collector_of(process.pid)) for task in Path(f"/proc/{pid}/task").iterdir()]

    def cpu_seconds() -> float:
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    before = cpu_seconds()
    time.sleep(IDLE_SECONDS)
    return (cpu_seconds() - before) / IDLE_SECONDS


def run_unattended(rounds: int, _peers: bool) -> None:
    for stack_bits in (3, 19):
        slow, fast, idle = with_holder([1_000_000, stack_bits], lambda process: (
            max(seconds_behind(process, 0.001) for _ in range(rounds)),
            max(seconds_behind(process, 0.11) for _ in range(rounds)), idle_share(process)))
        stacks = f"{1 << stack_bits:,} stacks"
        target(f"checkpoint's longest lag after 0.1% of growth, {stacks}", slow, 10, " s")
        target(f"the same after 11% of growth, {stacks}", fast, 10, " s")
        target(f"CPU while idle, {stacks}", idle * 100, 0.1, "% of a core")
