"""Incidents whose answer is a call path: leaks in workers, and slack."""

import shutil
import time
from functools import partial

from incidents.scene import PYTHON, SOURCES, Incident, Scene, conda, free_port, request
from measure import converse


def prefork(scene: Scene) -> str:
    scene.trace("--every", "4s", scene.build("prefork.c", "-O0"))
    time.sleep(80)
    return scene.screen("why", "heap")


def audit(scene: Scene) -> str:
    port = free_port()
    shutil.copy(SOURCES / "audit.py", scene.folder)
    scene.trace("--every", "2s", "--signal", "none", "gunicorn", "-w", 4, "--preload", "--max-requests", 700, "-b", f"127.0.0.1:{port}", "audit:app",
                MTRACE_DISK="50M")
    for second in range(40):
        request(port, (f"/q?id={second}-{number}" for number in range(120)))
        time.sleep(0.7)
    return scene.screen("why", "heap")


def features(scene: Scene) -> str:
    port = free_port()
    process = scene.trace(PYTHON, SOURCES / "features.py", port)
    return scene.why(process.pid, seconds=9, work=lambda: request(port, (f"/{number}" for number in range(1000))))


def slack(source: str, mode: str, scene: Scene) -> str:
    process = scene.trace(scene.build(source), mode)
    time.sleep(6)
    return scene.why(process.pid)


def spike(scene: Scene) -> str:
    process = scene.start(scene.build("spike.cc"))
    time.sleep(6)
    return scene.why(process.pid)


def batches(version: str, pool: str, scene: Scene) -> str:
    process = scene.start(conda("pyarrow=" + version) / "bin/python", SOURCES / "batches.py", ARROW_DEFAULT_MEMORY_POOL=pool)
    converse(process)
    return scene.why(process.pid, seconds=0)


INCIDENTS = [
    Incident("prefork workers", prefork, ["log_request"]),
    Incident("gunicorn under a disk limit", audit, [r"growing.*audit \("], ["gunicorn"]),
    Incident("numpy arrays", features, ["remember"]),
    Incident("slack that a trim frees", partial(slack, "fragments.cc", "trim"), ["free but resident.*malloc_trim"]),
    Incident("pinned slack", partial(slack, "fragments.cc", "pin"), ["kept resident by blocks made in record_stat"]),
    Incident("slack after a spike, untraced", spike, ["pinned by blocks.*held by dictionary.*free but resident(?!.*MALLOC_ARENA_MAX)"]),
    Incident("Arrow under jemalloc, untraced", partial(batches, "17", "jemalloc"), ["JE_ARROW_MALLOC_CONF"], ["micromamba"]),
    Incident("Arrow under mimalloc, untraced", partial(batches, "17", "mimalloc"), ["MIMALLOC_DECOMMIT_DELAY"], ["micromamba"]),
]
