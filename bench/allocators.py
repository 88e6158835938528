"""Allocators that are linked in."""

import shutil

from measure import WORKLOADS, Job, compiled, interleave, median, ratio, target, traced


def run_allocators(rounds: int, _peers: bool) -> None:
    jobs = {}
    for name, library in (("linked", "-l:libjemalloc_pic.a"), ("shared", "-ljemalloc")):
        program = compiled(WORKLOADS / "churn.c", library, "-lm")
        program = shutil.copy(program, f"{program}-{name}")
        jobs[name] = traced(Job([program, "1", "20", "20000000", "1000"]))
        jobs[f"{name} start"] = traced(Job([program, "1", "20", "1", "1"]))
    costs = interleave(jobs, rounds)
    target("churn on a linked-in jemalloc, over the shared one", ratio(costs["linked"], costs["shared"]), 1.1, "x")
    print(f"planning and patching it adds {(median(costs['linked start']) - median(costs['shared start'])) * 1e3:.0f} ms to its start")
