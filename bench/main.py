"""Runs mtrace's benchmarks, and prints each figure beside its target."""

import argparse
from collections.abc import Callable
from pathlib import Path

import allocators
import exits
import families
import hooks
import incidents
import overhead
import page
import python
import readers
import scale
import served
import stacks
import tails
import unattended

SUITES: dict[str, Callable[[int, bool], None]] = {
    "programs": overhead.run_programs,
    "hooks": hooks.run_hooks,
    "tails": tails.run_tails,
    "exits": exits.run_exits,
    "churn": overhead.run_churn,
    "futexes": overhead.run_futexes,
    "stacks": stacks.run_stacks,
    "families": families.run_families,
    "workers": families.run_workers,
    "unattended": unattended.run_unattended,
    "readers": readers.run_readers,
    "scale": scale.run_scale,
    "light": overhead.run_light,
    "events": overhead.run_events,
    "leaks": scale.run_leaks,
    "inspect": scale.run_inspect,
    "allocators": allocators.run_allocators,
    "python": python.run_python,
    "page": page.run_page,
    "served": served.run_served,
    "soak": families.run_soak,
}


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}, incidents; all but soak by default")
    parser.add_argument("--rounds", type=int, default=5, help="paired runs of each job (default 5)")
    parser.add_argument("--peers", action="store_true", help="also run massif and jemalloc's profiler")
    parser.add_argument("--against", type=Path, metavar="BUILD",
                        help="only compare with the build in that folder: on the jobs of programs and churn, or with the suite "
                             "hooks, leaks, inspect or scale on a call, a scan or a snapshot")
    parser.add_argument("--only", default="", metavar="PATTERN", help="of the incidents, only those whose names match")
    parser.add_argument("--judge", action="store_true", help="of the incidents, also compare the holders with those of a run with stale words wiped")
    options = parser.parse_args()
    suites = SUITES | {"incidents": lambda rounds, peers: incidents.run_incidents(options.only, options.judge)}
    if options.against and options.suites in (["leaks"], ["inspect"]):
        scale.run_scan_against(options.against.resolve(), options.rounds, options.suites == ["leaks"])
        return
    if options.against and options.suites == ["hooks"]:
        hooks.run_hooks_against(options.against.resolve())
        return
    if options.against and options.suites == ["scale"]:
        scale.run_snapshot_against(options.against.resolve(), options.rounds)
        return
    if options.against:
        overhead.run_against(options.against.resolve(), options.rounds)
        return
    for name in options.suites:
        if name not in suites:
            parser.error(f"there is no suite {name}")
    for name in options.suites or [name for name in suites if name != "soak"]:
        print(f"\n== {name}", flush=True)
        suites[name](options.rounds, options.peers)


if __name__ == "__main__":
    main()
