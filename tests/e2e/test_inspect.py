"""Blocks that were not recorded: `inspect` on processes and cores, and scans of partial traces."""

import os
import re
import resource
import shutil
import signal
import struct
from pathlib import Path

import pytest

from harness import FIXTURES, PYTHON, ROOT, WORKLOADS, check_massif, children_of, functions, needs_root, sh, status_kb, until

pytestmark = pytest.mark.xdist_group("inspect")  # so that each program is compiled once


def untraced(tracer, *command, **settings):
    return tracer.start(*command, **{"LD_PRELOAD": "", **settings}).ready()


def held(report, root, type_name=None):
    rows = [row for row in report["holders"] if row["root"]["name"] == root and type_name in (None, row.get("type"))]
    return sum(row["live_bytes"] for row in rows), sum(row["live_blocks"] for row in rows)


def core_of(tracer, process):
    sh("gcore", process.pid, cwd=tracer.folder)
    return tracer.folder / f"core.{process.pid}"


def check_known_contents(report, glibcs_blocks=4):
    """glibc has a table for each thread, and a few more blocks in a static program."""
    assert report["exact"] and report["memory"]["arenas"] == 5
    assert held(report, "items") == (5000 * 40, 5000) and held(report, "of_threads") == (4000 * 40, 4000)
    assert held(report, "filler") == (100000 * 1000, 100000)
    assert held(report, "large")[1] == 3 and 0 <= held(report, "large")[0] - 3000000 < 3 * resource.getpagesize()
    assert held(report, "aligned")[1] == 1 and 0 <= held(report, "aligned")[0] - 3000000 < 70000
    # A freed chunk that was taken for a block would be lost too.
    assert (report["totals"]["unreachable_bytes"], report["totals"]["unreachable_blocks"]) == (50 * 200, 50)
    assert 4 <= report["totals"]["live_blocks"] - (5000 + 4000 + 100000 + 4 + 50) <= glibcs_blocks
    for rows in ("holders", "types", "sizes"):
        assert sum(row["live_bytes"] for row in report[rows]) == report["totals"]["live_bytes"]
    assert all(row["frames"] == [] for row in report["holders"])


@pytest.mark.parametrize("glibc", ["own", "static", "2.17", "2.28", "2.34"])
def test_the_walk_agrees_with_known_contents(tracer, conda, glibc):
    flags = ["-static"] if glibc == "static" else []
    if glibc[0] == "2":
        root = conda(f"sysroot_linux-64={glibc}") / "x86_64-conda-linux-gnu/sysroot"
        flags = [f"--sysroot={root}", f"-B{root}/usr/lib64", f"-L{root}/lib64", f"-L{root}/usr/lib64", "-isystem", f"{root}/usr/include",
                 f"-Wl,--dynamic-linker={root}/lib64/ld-linux-x86-64.so.2,-rpath={root}/lib64"]
    process = untraced(tracer, tracer.compile("untraced.c", *flags), "known")
    maps = Path(f"/proc/{process.pid}/maps").read_text()
    assert ("conda" in maps) == (glibc[0] == "2")
    check_known_contents(tracer.json("inspect", process.pid), 12 if glibc == "static" else 4)
    assert Path(f"/proc/{process.pid}/maps").read_text() == maps
    process.finish()


REAL_PROGRAMS = {
    "python": (PYTHON, "-c", "import json, ssl, sys; a = [json.dumps(list(range(n))) for n in range(2000)]; del a[::2]; sys.stdin.read()"),
    "sqlite": ("sqlite3", "-cmd", f".read {WORKLOADS / 'index.sql'}", ":memory:"),
    "clang": ("clang", "-fintegrated-cc1", "-O1", "-S", "-I", ROOT / "include", ROOT / "tests/programs/plugin.c", "-o", "unit.s", "-MD", "-MF", "pipe"),
    "service": ("grown.cc", "a", "b", "c", "d"),
}


@pytest.mark.plain
@pytest.mark.parametrize("name", REAL_PROGRAMS)
def test_the_walk_finds_the_blocks_of_the_live_table_address_for_address(tracer, name):
    os.mkfifo(tracer.folder / "pipe")  # the compiler waits there, with its heap still whole
    program, *arguments = REAL_PROGRAMS[name]
    process = tracer.start(tracer.compile(program) if name == "service" else program, *arguments, PYTHONMALLOC="malloc")
    waits = ("wait_for_partner", "pipe_read", "fifo_open")
    until(lambda: any(wait in Path(f"/proc/{process.pid}/wchan").read_text() for wait in waits))
    until(lambda: all(") S " in path.read_text() for path in Path(f"/proc/{process.pid}/task").glob("*/stat")))
    recorded = tracer.json("holders", process.pid, "--top", 1)
    tracer.mtracer("pause", process.pid)  # from now on a scan takes its blocks from the allocator
    walked = tracer.json("holders", process.pid, "--top", 1)
    assert walked["exact"] and walked["unrecorded_bytes"] == 0
    assert recorded.get("unrecorded_bytes") == (0 if name == "python" else None)  # an interpreter's objects are always looked for
    assert recorded["totals"]["live_blocks"] > 100
    assert all(walked["totals"][figure] == recorded["totals"][figure] for figure in ("live_bytes", "live_blocks"))


def check_grown(report):
    assert report["exact"] and held(report, "responses", "char[]") == (5000 * 2024, 5000)
    assert held(report, "orders", "Order") == (8000 * 520, 8000)
    assert {"type": "Order", "live_bytes": 8000 * 520, "live_blocks": 8000} in report["types"]
    assert sum(row["live_blocks"] for row in report["holders"] if row["cycle"] and row["type"] == "Peer") >= 99


def test_one_screen_answers_and_inspections_compare_like_any_snapshots(tracer):
    process = untraced(tracer, tracer.compile("grown.cc"))
    text = tracer.mtracer("inspect", process.pid, "--dir", "out").stdout
    for pattern in (r"^RSS .*live heap", r"^malloc has 14\.\d MB in use and .* free, in 1 arena", r"10\.5 MB +10,000  responses \(grown.cc:\d+\) > char\[\]",
                    r"8,000  Order$", r"1,025 to 2,048 bytes$", r"^unreachable ", r"lost cycle Peer.other -> Peer", "usable sizes"):
        assert re.search(pattern, text, re.M), pattern
    for command in ("holders", "leaks"):
        check_grown(tracer.json(command, process.go().ready().pid, "--dir", "out"))
    directory = f"out/mtrace.grown.{process.pid}"
    assert [(row["root"]["name"], row["live_blocks"]) for row in tracer.json("diff", directory)["holders"]] == [("journal", 100)]
    assert re.search(r"growing .* journal", tracer.mtracer("trend", directory).stdout)
    assert f"orders;Order {8000 * 520}\n" in tracer.mtracer("export", "-f", "folded", directory).stdout
    assert "responses" in tracer.mtracer("html", directory).stdout
    assert check_massif(tracer.folder / directory / "0001.massif")[0]["bytes"] > 14e6
    check_grown(tracer.json("inspect", directory, "1"))
    tracer.mtracer("leaks", directory, "--fail-over", "0", status=1)
    assert "not recorded" in tracer.mtracer("leaks", directory, "--fail-over", "0", "--focus", "main", status=2).stderr
    process.finish()


def test_a_core_from_gcore_packed_or_not_and_on_another_machine(tracer):
    program = Path(shutil.copy(tracer.compile("grown.cc"), tracer.folder))
    process = untraced(tracer, program)
    core = core_of(tracer, process)
    process.finish()
    check_grown(tracer.json("inspect", core))
    sh("zstd", "-q", core, "-o", "packed.zst", cwd=tracer.folder)
    moved = tracer.folder / "root" / program.relative_to("/")
    moved.parent.mkdir(parents=True)
    program.rename(moved)
    shutil.copy("/bin/true", program)
    nameless = tracer.json("inspect", "packed.zst")
    assert "--sysroot" in " ".join(nameless["notes"]) and held(nameless, "orders") == (0, 0)
    check_grown(tracer.json("inspect", "packed.zst", "--sysroot", "root"))
    os.truncate(core, core.stat().st_size // 2)
    assert "cut short" in tracer.mtracer("inspect", core, status=2).stderr
    assert "not a core file" in tracer.mtracer("inspect", "/bin/true", status=2).stderr


def kernel_core(tracer, case="known", limit=resource.RLIM_INFINITY, dump_filter="0x33"):
    if Path("/proc/sys/kernel/core_pattern").read_text().strip() != "core" or resource.getrlimit(resource.RLIMIT_CORE)[1] >= 0:
        pytest.skip("the kernel does not write cores to the working directory here")
    process = untraced(tracer, tracer.compile("untraced.c"), case,
                       preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (limit, limit)))
    Path(f"/proc/{process.pid}/coredump_filter").write_text(dump_filter)
    process.send_signal(signal.SIGABRT)
    process.finish(-signal.SIGABRT)
    return next(tracer.folder.glob("core*"))


def test_a_core_from_the_kernel(tracer):
    check_known_contents(tracer.json("inspect", kernel_core(tracer)))


def test_what_a_core_s_missing_mapping_may_hold_is_not_surely_lost(tracer):
    core = kernel_core(tracer, "held_by_a_file")
    row = tracer.json("inspect", core)["holders"][0]
    assert (row["root"]["kind"], row["confidence"], row["rivals"][0]["kind"]) == ("lost", "doubtful", "mapping")
    assert "owner unsure: lost, or a shared mapping" in tracer.mtracer("inspect", core).stdout


def test_a_core_whose_segments_are_in_order_of_size(tracer):
    core = kernel_core(tracer)
    with open(core, "r+b") as file:
        head = file.read(64)
        [start], [count] = struct.unpack_from("<Q", head, 32), struct.unpack_from("<H", head, 56)
        file.seek(start)
        notes, *loads = [file.read(56) for _ in range(count)]
        file.seek(start)
        file.write(notes + b"".join(sorted(loads, key=lambda load: struct.unpack_from("<Q", load, 32))))
    check_known_contents(tracer.json("inspect", core))


@pytest.mark.plain
@pytest.mark.parametrize("packer", ["zstd", "lz4"])
def test_a_packed_core_that_is_nearly_all_zeros(tracer, packer):
    sh(packer, "-q", kernel_core(tracer, "reserves_gigabytes"), *["-o"] * (packer == "zstd"), tracer.folder / "packed")
    report = tracer.json("inspect", "packed")
    assert report["exact"] and held(report, "aligned") == (1000, 1)


def test_a_core_that_lacks_its_list_of_files_is_read_or_says_so(tracer):
    result = sh(tracer.build / "mtracer", "inspect", kernel_core(tracer, "maps_many_files"), cwd=tracer.folder, check=False)
    assert "core_file_note_size_limit" in result.stderr if result.returncode else "aligned" in result.stdout


@pytest.mark.parametrize("hole_bytes", [200, 648, 664, 680, 776, 792, 808])
def test_a_threads_cache_may_have_a_larger_chunk_than_it_needs(tracer, hole_bytes):
    report = tracer.json("leaks", untraced(tracer, tracer.compile("untraced.c"), "cache_in_a_hole", hole_bytes).pid)
    assert report["exact"] and report["totals"]["unreachable_bytes"] == 0


def test_a_threads_cache_that_is_not_recognised_is_a_warning(tracer):
    report = tracer.json("leaks", untraced(tracer, tracer.compile("untraced.c"), "cache_in_a_hole", 200, "larger").pid)
    assert "unknown list of freed chunks" in report["warnings"][0]


def test_large_blocks_that_have_been_remapped(tracer):
    report = tracer.json("inspect", untraced(tracer, tracer.compile("untraced.c"), "remaps").pid)
    assert report["exact"] and held(report, "large")[1] == 2


def test_a_folder_with_one_directory_of_inspections_and_files_named_as_their_labels(tracer):
    process = untraced(tracer, tracer.compile("grown.cc"))
    for label in ("before", "after"):
        tracer.mtracer("inspect", process.pid, "--dir", "heap", "--label", label)
    (tracer.folder / "before").write_text("not a snapshot")
    (tracer.folder / "after").mkdir()
    [directory] = (tracer.folder / "heap").iterdir()
    reports = [tracer.json("diff", *operands) for operands in ((directory,), ("heap",), (directory, "before", "after"), ("heap", "before", "after"))]
    assert all(report["holders"] == reports[0]["holders"] for report in reports)
    assert tracer.json("print", directory, "after")["name"] == "0002"


def test_a_cut_core_says_so_and_calls_nothing_lost(tracer):
    core = kernel_core(tracer, limit=20 << 20)
    report = tracer.json("inspect", core)
    assert not report["exact"] and "cut short" in report["warnings"][0] and "unreachable_bytes" not in report["totals"]
    assert not any(row["root"]["kind"] == "lost" for row in report["holders"])
    assert "cut short" in tracer.mtracer("leaks", core, status=2).stderr


def test_a_core_that_lacks_the_heap_says_so(tracer):
    assert "coredump_filter" in tracer.mtracer("inspect", kernel_core(tracer, dump_filter="0x10"), status=2).stderr


def test_a_corrupt_heap_is_read_as_far_as_it_makes_sense(tracer):
    process = untraced(tracer, tracer.compile("untraced.c"), "overflows")
    report = tracer.json("inspect", process.pid)
    assert not report["exact"] and re.search("a chunk that makes no sense at 0x.* hides 240", report["warnings"][0])
    assert report["totals"]["live_blocks"] == 4999 and report["totals"]["unreachable_bytes"] == 0
    assert any(row["name"] == "[heap]" and 240000 <= row["resident_bytes"] < 250000 for row in report["mappings"])
    assert "incomplete" in tracer.mtracer("leaks", process.pid, "--fail-over", "0", status=2).stderr


@pytest.mark.parametrize("size", [100000, 1000000])
def test_blocks_with_guard_pages_are_neither_stacks_nor_free(tracer, size):
    report = tracer.json("inspect", untraced(tracer, tracer.compile("untraced.c"), "guarded", size).pid)
    assert report["exact"] and held(report, "filler")[1] == 50 and held(report, "filler")[0] >= 50 * size
    assert report["memory"]["trimmable_bytes"] < 500000 and report["memory"]["stack_bytes"] < 500000


def test_a_large_block_that_a_core_leaves_out_is_missed_aloud(tracer):
    report = tracer.json("inspect", kernel_core(tracer, "undumped"))
    assert not report["exact"] and "malloc's own total" in report["warnings"][0]


def test_a_process_whose_main_thread_has_ended(tracer):
    process = untraced(tracer, tracer.compile("untraced.c"), "main_ends")
    until(lambda: ") Z " in Path(f"/proc/{process.pid}/stat").read_text())
    assert held(tracer.json("inspect", process.pid), "items") == (5000 * 40, 5000)


def test_cores_are_compared_in_the_order_of_their_dates(tracer):
    process = untraced(tracer, tracer.compile("grown.cc"))
    core_of(tracer, process).rename(tracer.folder / "first")
    for core in (core_of(tracer, process.go().ready()), "first"):
        tracer.mtracer("inspect", core)
    assert held(tracer.json("diff", tracer.directory(process)), "journal")[1] == 100


def test_under_an_unknown_version_of_an_allocator_it_still_gives_mappings_and_vtables(tracer):
    process = untraced(tracer, tracer.compile("grown.cc"), LD_PRELOAD=tracer.compile("future_malloc.c", "-shared", "-fPIC"))
    report = tracer.json("inspect", process.pid)
    assert not report["exact"] and "the jemalloc in future_malloc cannot be read" in report["warnings"][0] and "arenas" not in report["memory"]
    assert {"name": "Order", "count": 8000} in report["vtables"]
    assert 0.9 < sum(row["resident_bytes"] for row in report["mappings"]) / report["memory"]["rss_bytes"] < 1.1
    text = tracer.mtracer("leaks", process.pid).stdout
    assert "RSS by mapping" in text and "8,000  Order" in text and "every block" not in text


@pytest.mark.parametrize("is_traced", [False, True])
def test_a_heap_that_the_kernel_has_merged_with_its_neighbour(tracer, is_traced):
    command = tracer.compile("untraced.c"), "merged"
    process = tracer.start(*command).ready() if is_traced else untraced(tracer, *command)
    report = tracer.json("inspect", process.pid)
    assert report["exact"] and held(report, "items") == (1000 * 40, 1000) and report["memory"]["arenas"] == 2


@pytest.mark.plain
@pytest.mark.parametrize("is_traced", [False, True])
def test_a_heap_that_has_grown_since_a_fork(tracer, is_traced):
    command = tracer.compile("untraced.c"), "grows_after_fork"
    process = tracer.start(*command).ready() if is_traced else untraced(tracer, *command)
    report = tracer.json("leaks", *children_of(process.pid))
    assert report["exact"] and (report["totals"]["unreachable_bytes"], report["totals"]["unreachable_blocks"]) == (1000 * 1000, 1000)


def test_the_cache_of_a_thread_that_a_fork_left_behind_is_free(tracer):
    process = untraced(tracer, tracer.compile("untraced.c"), "forks_beside_a_cache")
    parent, child = (tracer.json("inspect", pid) for pid in (process.pid, *children_of(process.pid)))
    assert child["exact"] and child["totals"]["unreachable_bytes"] == 0
    assert child["totals"]["live_bytes"] == parent["totals"]["live_bytes"]


def test_an_unknown_allocator_gives_no_empty_heap_that_is_called_exact(tracer):
    report = tracer.json("inspect", untraced(tracer, tracer.compile("never_mallocs.c")).pid)
    assert not report["exact"] and "no heap of a known malloc was found" in report["warnings"][0]


def test_threads_that_never_leave_malloc_for_long_are_read_whole_and_unharmed(tracer):
    process = untraced(tracer, tracer.compile("untraced.c"), "busy")
    for _ in range(8):
        report = tracer.json("inspect", process.pid)
        assert report["exact"] and held(report, "items") == (5000 * 40, 5000) and report["totals"]["unreachable_blocks"] == 0
    process.finish()


@needs_root
def test_another_users_process_is_refused_with_the_cause(public_tracer):
    process = untraced(public_tracer, public_tracer.compile("untraced.c"), "busy")
    assert "belongs to uid 0" in public_tracer.mtracer("inspect", process.pid, status=2, user=65534).stderr


@pytest.mark.parametrize("is_traced", [False, True])
@pytest.mark.parametrize("mode, threads, remedy", [("trim", 6, "call malloc_trim(0)"), ("pin", 6, "MALLOC_ARENA_MAX"), ("pin", 1, "apart")])
def test_the_foretold_trim_comes_true_and_the_remedy_fits(tracer, is_traced, mode, threads, remedy):
    command = tracer.compile("untraced.c"), "fragments", mode, threads
    process = tracer.start(*command).ready() if is_traced else untraced(tracer, *command)
    for _ in range(2):
        memory = (tracer.snap(process) if is_traced else tracer.json("inspect", process.pid))["memory"]
        rss_kb = status_kb(process.pid, "RssAnon")
        process.go().ready()
    assert memory["arenas"] == threads and memory["allocator_slack_bytes"] > threads * 9e6
    assert abs((rss_kb - status_kb(process.pid, "RssAnon")) * 1024 - memory["trimmable_bytes"]) < memory["allocator_slack_bytes"] / 10
    if remedy == "MALLOC_ARENA_MAX" and not is_traced:  # only a recorded peak shows that the threads took turns
        remedy = "apart"
    for view, *names in (("print", 2), ("diff", 1, 2)):  # by name, as a checkpoint may come after the trim
        assert remedy in "\n".join(tracer.mtracer(view, tracer.directory(process), *names).stdout.splitlines()[:3])
    process.finish()


def test_one_arena_gives_back_what_was_foretold(tracer):
    command = tracer.compile("untraced.c"), "fragments", "pin", 6
    process, cured = (tracer.start(*command, **settings).ready().go().ready() for settings in ({}, {"MALLOC_ARENA_MAX": 1}))
    tracer.snap(process)
    foretold = re.search(r"MALLOC_ARENA_MAX=1.* give back ([\d.]+) MB", tracer.mtracer("print", tracer.directory(process)).stdout)[1]
    assert (status_kb(process.pid, "RssAnon") - status_kb(cured.pid, "RssAnon")) * 1024 >= float(foretold) * 1e6 / 2


def test_after_an_attach_a_scan_has_all_blocks_and_a_diff_warns_of_replacement(tracer):
    process = untraced(tracer, tracer.compile("grown.cc"))
    tracer.mtracer("attach", process.pid, "--leaks")
    tracer.mtracer("holders", process.pid)
    report = tracer.json("holders", process.go().ready().pid)
    assert report["exact"] and held(report, "responses", "char[]") == (4000 * 2024 + 1000 * 2017, 5000)
    assert sum(row["live_blocks"] for row in report["holders"] if "replace_response" in functions(row)) == 1000
    directory = tracer.directory(process)
    lines = tracer.mtracer("diff", directory).stdout.splitlines()
    assert "+2.0 MB" in lines[0] and "1,000 older blocks" in " ".join(lines[:3])
    by_holder = tracer.json("diff", directory, "--by", "holder")
    assert by_holder["totals"]["live_blocks"] == 100 and held(by_holder, "journal") == (100 * 104, 100)
    assert "lost cycle Peer.other" in tracer.mtracer("leaks", directory, "2").stdout
    assert "responses" in tracer.mtracer("html", directory).stdout
    assert tracer.json("leaks", tracer.wait_for(process.finish(), "exit"), "exit")["totals"]["unreachable_blocks"] >= 99


@pytest.mark.parametrize("setting", [{"sample": "64K"}, {"paused": 1}])
def test_a_scan_completes_a_sampled_or_paused_trace(tracer, setting):
    process = tracer.start(tracer.compile("untraced.c"), "known", **setting).ready()
    report = tracer.json("inspect", process.pid)
    assert report["exact"] and held(report, "items") == (5000 * 40, 5000) and held(report, "filler") == (100000 * 1000, 100000)
    assert tracer.json("leaks", process.pid)["totals"]["unreachable_blocks"] == 50
    assert any(row["frames"] for row in report["holders"]) == ("sample" in setting)
    assert not tracer.json("print", tracer.directory(process))["exact"]


def test_stored_inspections_still_open(tracer):
    assert held(tracer.json("holders", FIXTURES / "format-1-completed.snap"), "orders", "Order") == (8000 * 520, 8000)
    assert {"name": "Order", "count": 8000} in tracer.json("inspect", FIXTURES / "format-1-sightings.snap")["vtables"]
