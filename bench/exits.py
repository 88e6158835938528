"""How long a compiler, which has very many stacks, waits at its exit for its files."""

import os
import shutil
import statistics
import subprocess
import time

from measure import BUILD, OUTPUT, ROOT, WORKLOADS, compiled, target
from overhead import PROGRAMS


def run_and_exit(command: list[str], libraries: str) -> tuple[float, float]:
    """The seconds that the whole run takes, and those from its call of exit."""
    shutil.rmtree(OUTPUT, ignore_errors=True)
    OUTPUT.mkdir(parents=True)
    start = time.monotonic()
    subprocess.run(command, cwd=OUTPUT, env={**os.environ, "LD_PRELOAD": libraries}, check=True, stderr=subprocess.DEVNULL)
    end = time.monotonic()
    return end - start, end - float((OUTPUT / "exit.time").read_text())


def run_exits(rounds: int, _peers: bool) -> None:
    clock = compiled(ROOT / "bench/programs/exit_clock.c", "-shared", "-fPIC")
    cc1, processor = (subprocess.check_output(["g++", option], text=True).strip() for option in ("-print-prog-name=cc1plus", "-print-multiarch"))
    compilers = {"clang": list(PROGRAMS["clang"].command),
                 "cc1plus": [cc1, "-quiet", "-imultiarch", processor, "-D_GNU_SOURCE", "-std=c++17", f"{WORKLOADS}/unit.cc", "-o", "/dev/null"]}
    for name, command in compilers.items():
        waits, shares = [], []
        for _ in range(rounds):
            _, own_exit = run_and_exit(command, clock)
            whole, traced_exit = run_and_exit(command, f"{clock} {BUILD}/libmtrace.so")
            waits.append(traced_exit - own_exit)
            shares.append(100 * waits[-1] / whole)
        target(f"{name}: the wait at exit ({1000 * statistics.median(waits):.0f} ms), of the traced run", statistics.median(shares), 6, "%")
