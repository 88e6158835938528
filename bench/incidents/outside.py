"""Incidents in which memory grows outside malloc's blocks."""

import itertools
import shutil
import time
from functools import partial

from incidents.scene import PYTHON, SOURCES, Incident, Scene
from measure import converse


def outside_malloc(mode: str, wrapper: tuple[str, ...], scene: Scene) -> str:
    scene.trace(*wrapper, scene.build("outside_malloc.c", "-O1"), mode).wait()
    return scene.screen("why", "heap")


def mapped_memfds(scene: Scene) -> str:
    process = scene.start(scene.build("outside_malloc.c", "-O1"), "mapped", "wait")
    time.sleep(2)
    return scene.why(process.pid)


def plugins(scene: Scene) -> str:
    plugin = scene.build("plugin.c", "-shared", "-fPIC")
    for number in range(20):
        shutil.copy(plugin, f"{plugin}{number}.so")
    scene.trace(scene.build("plugins.c")).wait()
    return scene.screen("why", "heap")


def sqlite(scene: Scene) -> str:
    scene.do("sqlite3", "big.db", "create table t as select randomblob(1000) b from generate_series(1, 60000)")
    process, limits = scene.trace("sqlite3", "-cmd", "pragma mmap_size = 1000000000", "big.db"), itertools.count(3000, 3000)
    converse(process)
    return scene.why(process.pid, seconds=9, work=lambda: converse(process, f"select sum(length(hex(b))) from t where rowid < {next(limits)};"))


def fibers(scene: Scene) -> str:
    process = scene.start("ruby", "-e", "def down(n) = n == 0 ? Fiber.yield : [1].each { down(n - 1) }; $stdout.sync = true; "
                                        "kept = Array.new(1500) { Fiber.new { down(60) }.tap(&:resume) }; puts; sleep")
    converse(process)
    return scene.why(process.pid)


def shared_memory(scene: Scene) -> str:
    process = scene.trace(PYTHON, "-uc", "from multiprocessing.shared_memory import SharedMemory\nmade = []\nwhile input():\n"
                          "    made.append(SharedMemory(create=True, size=20 << 20)); made[-1].buf[:] = bytes(20 << 20); made[-1].close(); print()\n"
                          "for each in made: each.unlink()")
    screen = scene.why(process.pid, seconds=9, work=lambda: converse(process, "more"))
    process.communicate("\n")
    return screen


def workers(command: tuple[object, ...], seconds: int, scene: Scene) -> str:
    scene.trace("--every", "1s", "--signal", "none", *command)
    time.sleep(seconds)
    return scene.screen("why", "heap")


INCIDENTS = [
    Incident("raw mmap", partial(outside_malloc, "raw", ()), ["ring_new"]),
    Incident("raw mmap, behind a wrapper", partial(outside_malloc, "raw", ("env", "A=1")), ["ring_new"]),
    Incident("untouched mapping", partial(outside_malloc, "reserve", ()), ["load_table"]),
    Incident("untouched block", partial(outside_malloc, "calloc", ()), ["real_cache"]),
    Incident("unjoined threads", partial(outside_malloc, "threads", ()), ["spawn_job.*1,000 more threads ended and were never joined"]),
    Incident("open memfds", partial(outside_malloc, "memfd", ()), [r"\+52.4 MB.*memfd:frame"]),
    Incident("mapped memfds, untraced", mapped_memfds, [r" 10\d.\d MB.*memfd:frame.*20 mappings.*cannot be reclaimed"]),
    Incident("plugins", plugins, ["reload_plugin.*10 more libraries"]),
    Incident("SQLite's mapped file", sqlite, [r"growing.*of the mappings is .*big.db"]),
    Incident("Ruby fibers, untraced", fibers, ["anonymous.*it runs Ruby"], ["ruby"]),
    Incident("closed files in tmpfs", shared_memory, ["shared memory|/dev/shm"], is_alone=True),
    Incident("copied pages", partial(workers, (PYTHON, SOURCES / "copied.py"), 11), [r"growing.* and 2 more: copies of pages.*copied\.py:5\)"]),
    Incident("PHP workers", partial(workers, ("php", SOURCES / "workers.php"), 8), ["growing.* and 2 more.*it runs PHP"], ["php"]),
]
