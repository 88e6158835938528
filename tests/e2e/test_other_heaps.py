"""Walks of the heaps of jemalloc, tcmalloc and mimalloc, and the cures for their slack."""

import re

import pytest

from harness import status_kb
from servers import Redis
from test_inspect import core_of, held, untraced

MIMALLOC = ("-DMALLOC=mi_malloc", "-DFREE=mi_free")
LIBRARIES = {"jemalloc": "libjemalloc.so.2", "tcmalloc": "libtcmalloc_minimal.so.4", "mimalloc": "libmimalloc.so"}
PACKAGES = {"jemalloc": ["libjemalloc=5.2.1", "libjemalloc=5.3.1"], "tcmalloc": ["gperftools=2.7", "gperftools=2.18"],
            "mimalloc": ["mimalloc=3.1", "mimalloc=3.4"]}
each_allocator = pytest.mark.parametrize("name", LIBRARIES)
each_build = pytest.mark.parametrize("name, package", [(name, package) for name in LIBRARIES for package in (None, *PACKAGES[name])])


def program_for(tracer, name, prefix=None, flags=()):
    where = (f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib") if prefix else ()
    return tracer.compile("own_heaps.c", *(MIMALLOC if name == "mimalloc" else ()), *flags, *where, "-Wl,--no-as-needed", f"-l:{LIBRARIES[name]}")


def check_lost(report, name):
    """A free block that was taken for a live one would be lost too. Older versions of gperftools lose 8 bytes themselves."""
    lost = (report["totals"]["unreachable_bytes"], report["totals"]["unreachable_blocks"])
    assert lost == (50 * 192, 50) or (name == "tcmalloc" and lost == (50 * 192 + 8, 51))


def check_contents(report, name):
    assert report["exact"] and report["memory"]["allocator"] == name
    assert held(report, "items") == (5000 * 32, 5000) and held(report, "of_threads") == (4000 * 64, 4000)
    assert [held(report, root)[1] for root in ("mixed", "large", "from_malloc")] == [600, 3, 100]
    assert 0 <= held(report, "large")[0] - (42 << 20) <= 4 << 20
    check_lost(report, name)


@each_build
def test_the_walk_of_a_process_and_of_its_core_agrees_with_known_contents(tracer, conda, name, package):
    process = untraced(tracer, program_for(tracer, name, package and conda(package)))
    check_contents(tracer.json("inspect", process.pid), name)
    if not package:
        check_contents(tracer.json("inspect", core_of(tracer, process)), name)
        memory = tracer.json("inspect", process.pid)["memory"]  # gcore has read the pages that were never touched
        assert memory["free_resident_bytes"] <= memory["allocator_slack_bytes"]


def test_a_heap_that_lies_across_two_leaves_of_tcmallocs_map(tracer):
    check_contents(tracer.json("inspect", untraced(tracer, program_for(tracer, "tcmalloc"), "across_leaves").pid), "tcmalloc")


@each_build
def test_the_walk_finds_the_blocks_of_the_live_table(tracer, conda, name, package):
    process = tracer.start(program_for(tracer, name, package and conda(package))).ready()
    recorded = tracer.json("holders", process.pid)
    tracer.mtracer("pause", process.pid)  # from now on a scan takes its blocks from the allocator
    walked = tracer.json("holders", process.pid)
    assert walked["exact"] and recorded["memory"]["allocator"] == walked["memory"]["allocator"] == name
    assert walked["totals"]["live_bytes"] - walked["unrecorded_bytes"] == recorded["totals"]["live_bytes"]
    assert not [row for row in walked["holders"] if not row["frames"] and row["root"]["kind"] != "tls"]  # but for what the allocator made for itself


@pytest.mark.parametrize("name, libraries", [("jemalloc", ["-l:libjemalloc_pic.a", "-lm"]), ("tcmalloc", ["-l:libtcmalloc_minimal.a", "-lstdc++", "-lm"])])
def test_a_stripped_allocator_that_cannot_be_hooked_is_read(tracer, name, libraries):
    program = tracer.compile("own_heaps.c", "-s", *libraries)
    for process in (untraced(tracer, program), tracer.start(program).ready()):
        report = tracer.json("holders", process.pid)
        assert report["exact"] and report["memory"]["allocator"] == name
        check_lost(report, name)
        assert 0 <= report["totals"]["live_blocks"] - (5000 + 4000 + 600 + 3 + 100 + 50) < 10


def test_a_jemalloc_for_wide_addresses_is_read_and_its_cure_has_its_prefix(tracer, conda):
    (tracer.folder / "a.py").write_text("import os\n")
    process = tracer.start(conda("ruff=0.16") / "bin/ruff", "check", "--no-cache", "--watch", LD_PRELOAD="")
    next(line for line in process.stdout if "Watching" in line)
    report = tracer.json("inspect", process.pid)
    assert report["memory"]["allocator"] == "jemalloc" and report["totals"]["live_blocks"] > 100 and report["memory"]["allocator_prefix"] == "_RJEM_"


def test_an_allocator_that_is_not_used_gives_no_warning(tracer):
    program = tracer.compile("own_heaps.c", "-Wl,--no-as-needed", "-lc", "-lmimalloc")
    assert tracer.json("inspect", untraced(tracer, program, "spike").pid)["exact"]


def test_two_allocators_are_read_in_one_process(tracer):
    program = tracer.compile("own_heaps.c", *MIMALLOC, "-Wl,--no-as-needed", "-ljemalloc", "-lmimalloc")
    check_contents(tracer.json("inspect", untraced(tracer, program).pid), "mimalloc")


@each_allocator
def test_an_attach_is_completed_from_the_heap(tracer, name):
    process = untraced(tracer, program_for(tracer, name))
    tracer.mtracer("attach", process.pid)
    check_contents(tracer.json("holders", process.pid), name)


@pytest.mark.parametrize("name", ["tcmalloc", "mimalloc"])
def test_a_broken_list_is_told(tracer, name):
    report = tracer.json("inspect", untraced(tracer, program_for(tracer, name)).go().ready().pid)
    assert not report["exact"] and re.search(f"{name} has a (broken list|slab whose free blocks do not add up)", report["warnings"][0])


UNITS = {"kB": 1e3, "MB": 1e6}
HEADERS = {"tcmalloc": "gperftools/malloc_extension_c.h", "mimalloc": "mimalloc.h"}


@pytest.mark.parametrize("name, mode", [*((name, mode) for name in LIBRARIES for mode in ("spike", "cached")), ("mimalloc", "passed")])
def test_a_cure_gives_back_what_it_foretold(tracer, name, mode):
    process = untraced(tracer, program_for(tracer, name), mode)
    advice = re.search(r"free but resident, .*: (?:run it with (.*)|have each thread call (.*) before it waits for work), which would give back ([\d.]+) (\w+)",
                       tracer.mtracer("inspect", process.pid).stdout)
    flags = ("-include", HEADERS[name], "-DBEFORE_IDLE=" + advice[2].replace(" and ", ";")) if advice[2] else ()
    cured = untraced(tracer, program_for(tracer, name, flags=flags), mode, **dict(re.findall(r"(\w+)=([\w:]+)", advice[1] or "")))
    assert (status_kb(process.pid, "VmRSS") - status_kb(cured.pid, "VmRSS")) * 1024 >= float(advice[3]) * UNITS[advice[4]] / 2


@each_allocator
def test_pinned_slabs_are_named_by_size_and_holder(tracer, name):
    text = tracer.mtracer("inspect", untraced(tracer, program_for(tracer, name), "pinned").pid).stdout
    assert re.search(r"4\d\.\d MB is free but resident, mostly in partly used slabs \(4\d\.\d MB in those for blocks of 128 B\).*\n.*held by survivors", text)


def test_blocks_that_went_with_an_arena_are_not_passed_over(tracer):
    process = tracer.start(tracer.compile("arena_reset.c", "-ljemalloc")).ready()
    assert "destroyed a heap or an arena" in tracer.snap(process)["warnings"][0]
    report = tracer.json("holders", process.pid)
    assert report["exact"] and report["totals"]["live_blocks"] < 10


@pytest.mark.parametrize("package", [None, "valkey-server"])
def test_redis_and_its_core_agree_with_its_own_figure(tracer, conda, package):
    server = Redis(tracer, conda(package) / "bin" / package if package else "redis-server", LD_PRELOAD="")
    server.load(200000)
    for source in (server.process.pid, core_of(tracer, server.process)):
        report = tracer.json("inspect", source)
        assert report["exact"] and report["totals"]["live_bytes"] == pytest.approx(int(server.info("used_memory")), rel=0.02)
