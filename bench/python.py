"""Python's frames and objects, beside conda-forge's memray."""

import shutil
import subprocess
from dataclasses import replace

from measure import SCRATCH, WORKLOADS, Job, interleave, median, ratio, target, traced


def run_python(rounds: int, _peers: bool) -> None:
    prefix = SCRATCH / "conda"
    if not prefix.exists():
        if not shutil.which("micromamba"):
            print("skipped: it needs micromamba, for conda-forge's memray")
            return
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "python=3.12", "numpy", "memray"], check=True)
    python = str(prefix / "bin/python")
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
