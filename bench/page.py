"""How fast the HTML report opens."""

import os
import statistics
import subprocess
from pathlib import Path

from measure import MB, OUTPUT, SCRATCH, directory_of, mtracer, target
from scale import Process, timed, with_holder


def seconds_to_show(page: Path) -> float:
    """From starting the browser to its having a picture of the page."""
    command = ["chromium", "--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking",
               "--disable-component-update", "--disable-sync", "--disable-quic", "--window-size=1366,768",
               f"--user-data-dir={OUTPUT}/profile", f"--screenshot={SCRATCH / page.stem}.png", page.as_uri()]
    return timed(lambda: subprocess.run(command + ["--no-sandbox"] * (os.geteuid() == 0), check=True, capture_output=True))


def run_page(rounds: int, _peers: bool) -> None:
    page, blank = OUTPUT / "page.html", OUTPUT / "blank.html"

    def write(process: Process) -> float:
        for _ in range(3):
            mtracer("snap", process.pid)
        # --full, as folding would merge the stacks of one recursive function.
        return timed(lambda: mtracer("html", directory_of(process.pid), "--full", "-o", page))

    seconds = with_holder([100_000, 17], write)
    print(f"a page of 100,000 stacks: {page.stat().st_size / MB:.1f} MB, written in {seconds:.2f} s")
    blank.write_text("<!doctype html>")
    target("opening it, over a blank page", statistics.median(seconds_to_show(page) - seconds_to_show(blank) for _ in range(rounds)), 2, " s")
