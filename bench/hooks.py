"""The instructions that the hooks take, as callgrind counts them. Unlike times, those hardly differ between runs."""

import os
import re
import subprocess
from pathlib import Path

from measure import BUILD, OUTPUT, ROOT, compiled, target

CALLS = 200_000
MODES: dict[str, dict[str, str]] = {"exact": {}, "paused": {"MTRACE_PAUSED": "1"}, "sampled": {"MTRACE_SAMPLE": "512K", "MTRACE_SEED": "1"}}
KINDS = {"malloc": "a malloc and its free", "realloc": "a realloc"}


def instructions(shim: str, kind: str, settings: dict[str, str]) -> float:
    """For each call. The difference of two runs leaves out the start and the exit."""
    program = compiled(ROOT / "bench/programs/calls.c")
    OUTPUT.mkdir(parents=True, exist_ok=True)

    def count(calls: int) -> int:
        run = subprocess.run(["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null", program, kind, str(calls)], cwd=OUTPUT, check=True,
                             env={**os.environ, **settings, "LD_PRELOAD": shim, "MTRACE_ONLY": "calls"}, text=True, capture_output=True)
        return int(re.findall(r"Collected : (\d+)", run.stderr)[-1])

    return (count(2 * CALLS) - count(CALLS)) / CALLS


def costs_of(build: Path) -> dict[tuple[str, str], float]:
    """By mode and kind of call, above a shim that only passes it on."""
    passer = compiled(ROOT / "bench/programs/passer.c", "-shared", "-fPIC", "-fno-plt")
    floors = {kind: instructions(passer, kind, {}) for kind in KINDS}
    return {(mode, kind): instructions(str(build / "libmtrace.so"), kind, settings) - floors[kind] for mode, settings in MODES.items() for kind in KINDS}


def run_hooks(_rounds: int, _peers: bool) -> None:
    for (mode, kind), cost in costs_of(BUILD).items():
        print(f"{mode}, {KINDS[kind]}: {cost:.0f} instructions above a shim that passes it on")


def run_hooks_against(build: Path) -> None:
    ours, theirs = costs_of(BUILD), costs_of(build)
    for (mode, kind), cost in ours.items():
        target(f"{mode}, {KINDS[kind]}: {cost:.0f} instructions over that build's {theirs[mode, kind]:.0f}",
               cost / theirs[mode, kind], 2 / 3 if mode == "exact" else 1 / 2)
