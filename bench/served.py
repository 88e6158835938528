"""The page of a family of gunicorn processes, as a file and served, and what it does to scrapes."""

import shutil
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from statistics import median

from incidents.scene import SOURCES, Scene, free_port, request
from measure import MTRACER, target

ROUNDS_OF_SNAPSHOTS = 100
SCRAPE_PAUSE_SECONDS = 0.05  # with none, this script would take a core from the page
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def seconds_to_get(url: str) -> float:
    start = time.monotonic()
    with OPENER.open(url) as reply:
        reply.read()
    return time.monotonic() - start


def page_and_scrapes(scene: Scene) -> tuple[float, float]:
    """The time of a new server's first page, and that of the slowest scrape meanwhile over one before it."""
    server = scene.start(MTRACER, "serve", "heap")
    assert server.stdout
    url = server.stdout.readline().strip()
    seconds_to_get(url + "metrics")
    alone = seconds_to_get(url + "metrics")
    time.sleep(10 * alone)
    with ThreadPoolExecutor(1) as pool:
        page = pool.submit(seconds_to_get, url)
        scrapes = [seconds_to_get(url + "metrics")]
        while not page.done():
            time.sleep(SCRAPE_PAUSE_SECONDS)
            scrapes.append(seconds_to_get(url + "metrics"))
    server.terminate()
    return page.result(), max(scrapes) / alone


def run_served(rounds: int, _peers: bool) -> None:
    with Scene("served family") as scene:
        port = free_port()
        shutil.copy(SOURCES / "audit.py", scene.folder)
        master = scene.trace("--signal", "none", "gunicorn", "-w", 4, "-b", f"127.0.0.1:{port}", "audit:app")
        for turn in range(ROUNDS_OF_SNAPSHOTS):
            request(port, (f"/q?id={turn}-{number}" for number in range(20)))
            scene.mtracer("snap", "--tree", master.pid)
        written = []
        for _ in range(rounds):
            start = time.monotonic()
            scene.mtracer("html", "heap", "-o", "page.html")
            written.append(time.monotonic() - start)
        served = [page_and_scrapes(scene) for _ in range(rounds)]
    target("five gunicorn processes with 100 rounds: the served page", median([page for page, _ in served]), 1.5, " s")
    target("the slowest scrape meanwhile, over one with no page", median([scrape for _, scrape in served]), 1.5, "x")
    target("the page as a file, with a part for each process", median(written), 1.5, " s")
