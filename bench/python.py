"""Python's frames and objects, beside conda-forge's memray."""

import json
import shutil
import time
from dataclasses import replace
from pathlib import Path

from incidents.scene import PYTHON, SOURCES, Scene, conda, free_port, request
from measure import WORKLOADS, Job, converse, interleave, median, ratio, target, traced

TEN_MILLION_OBJECTS = """class Row:
    def __init__(self, a, b): self.a, self.b = a, b
rows = {f"k{n}": Row(n * 1.5, [n + 1000]) for n in range(2_000_000)}
print(flush=True); input()"""


def scan_many_objects() -> None:
    with Scene("many objects") as scene:
        process = scene.start(PYTHON, "-c", TEN_MILLION_OBJECTS)
        converse(process)
        start = time.monotonic()
        report = json.loads(scene.mtracer("inspect", process.pid, "--json"))
        target("a scan of 10 million objects", time.monotonic() - start, 15, " s")
        target("its pause", report["scan_pause_us"] / 1e6, 1, " s")


def trace_large_programs(rounds: int) -> None:
    plain = Job([str(conda("python=3.12", "pytorch-cpu") / "bin/python"), "-c", "import torch"])
    costs = interleave({"plain": plain, "traced": traced(plain)}, rounds)
    target("import torch, over untraced", ratio(costs["traced"], costs["plain"]), 1.6, "x")
    with Scene("flask worker") as scene:
        port = free_port()
        process = scene.trace(PYTHON, SOURCES / "pricing.py", PORT=str(port))
        request(port, (f"/quote?id={number}" for number in range(500)))
        snap = Path(scene.mtracer("snap", process.pid).strip()).with_suffix(".snap")
        target("the .snap of a Flask worker with numpy", (scene.folder / snap).stat().st_size / 1e6, 1, " MB")


def run_python(rounds: int, _peers: bool) -> None:
    scan_many_objects()
    if not shutil.which("micromamba"):
        print("skipped: the rest needs micromamba, for conda-forge's torch and memray")
        return
    trace_large_programs(rounds)
    python = str(conda("python=3.12", "numpy", "memray") / "bin/python")
    for script in ("records.py", "deep.py", "arrays.py"):
        plain = Job([python, str(WORKLOADS / script)], {"OPENBLAS_NUM_THREADS": "1"})
        memray = [python, "-m", "memray", "run", "-q", "-o", "memray.bin", "--native"]
        costs = interleave({
            "plain": plain, "frames": traced(plain), "objects": traced(plain, python="objects"),
            "memray frames": replace(plain, command=[*memray, plain.command[1]]),
            "memray objects": replace(plain, command=[*memray, "--trace-python-allocators", plain.command[1]]),
        }, rounds)
        ratios = {name: ratio(costs[name], costs["plain"]) for name in costs if name != "plain"}
        print(f"{script}: {median(costs['plain']):.2f} s untraced; " + ", ".join(f"{name} {value:.2f}x" for name, value in ratios.items()))
        for mode, limit in (("frames", 1 / 4), ("objects", 1 / 6)):
            target(f"{script}, {mode}: added time over memray's", (ratios[mode] - 1) / (ratios[f"memray {mode}"] - 1), limit)
