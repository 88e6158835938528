"""Resident memory, direct mappings, ages, histograms and threads."""

import time

import pytest
from harness import PYTHON, functions, live, status_kb, under

PARTS = ("heap_resident", "allocator_slack", "mapped_resident", "file", "stack", "tracer", "other")
ALLOCATORS = [(), ("-ljemalloc",), ("-ltcmalloc_minimal",), ("-lmimalloc",)]


def two_snapshots(tracer, process, seconds=0.0):
    tracer.snap(process.ready())
    time.sleep(seconds)
    tracer.snap(process.go().ready())
    return tracer.directory(process)


@pytest.mark.parametrize("flags", ALLOCATORS, ids=str)
def test_direct_mappings_are_exact_and_leave_out_the_allocators(tracer, flags):
    report = tracer.exact_exit(tracer.start(tracer.compile("memory.c", *flags), "mappings"))
    mapped = {name: under(report, name, "mapped_bytes") for name in ("map_directly", "map_over", "remap", "move_break")}
    assert mapped == {"map_directly": 75 * 4096, "map_over": 10 * 4096, "remap": 500 * 4096, "move_break": 4000}
    assert report["memory"]["mapped_bytes"] == sum(mapped.values())
    assert live(report, "before") == (20 << 20, 1)
    assert sum(report["memory"][f"{part}_bytes"] for part in PARTS) == report["memory"]["rss_bytes"]


@pytest.mark.parametrize("size, flags", [(1000, ()), (64, ()), (64, ("-ljemalloc",))], ids=str)
def test_a_diff_explains_growth_that_is_not_the_heaps(tracer, size, flags):
    process = tracer.start(tracer.compile("memory.c", *flags), "slack", size)
    directory = two_snapshots(tracer, process)
    diff = tracer.json("diff", directory)
    memory = diff["memory"]
    assert 95e6 < memory["allocator_slack_bytes"] < 126e6
    assert under(diff, "map_directly", "mapped_bytes") == memory["mapped_bytes"] == memory["mapped_resident_bytes"] == 64 << 20
    assert sum(memory[f"{part}_bytes"] for part in PARTS) == memory["rss_bytes"]
    pinning = [stack for stack in diff["stacks"] if stack.get("pinned_bytes")]
    assert [functions(stack)[0] for stack in pinning] == ["after"] and pinning[0]["pinned_bytes"] > 90e6
    now = tracer.json("print", directory)["memory"]
    assert abs(now["rss_bytes"] - status_kb(process.pid, "VmRSS") * 1024) < 1e6 and 0 < now["tracer_bytes"] < 3e6
    lines = tracer.mtracer("diff", directory).stdout.splitlines()
    assert "does not explain" in lines[1] and "allocator slack +1" in lines[1].replace("+9", "+1") and "direct mappings +67.1 MB" in lines[1]
    assert any("+67.1 MB" in line and "map_directly" in line for line in lines)


def test_python_is_told_how_to_show_its_objects(tracer):
    for variables, is_told in (({}, True), ({"PYTHONMALLOC": "malloc"}, False)):
        report = tracer.exact_exit(tracer.start(PYTHON, "-c", "pass", **variables))
        assert any("MTRACE_PYTHON=objects" in note for note in report.get("notes", [])) == is_told


def test_new_blocks_show_where_the_net_change_is_zero(tracer):
    directory = two_snapshots(tracer, tracer.case("memory", "ages"))
    assert live(tracer.json("diff", directory), "during") == (0, 0)
    new = tracer.json("diff", directory, "--new")
    assert new["exact"] and live(new, "during") == (1000, 10) and new["totals"] == {"live_bytes": 8000, "live_blocks": 11}
    assert "earlier one first" in tracer.mtracer("diff", directory, 2, 1, "--new", status=2).stderr


def test_old_blocks_and_histograms(tracer):
    directory = two_snapshots(tracer, tracer.case("memory", "ages"), 1.1)
    first, last = (tracer.json("print", directory, number) for number in (1, 2))
    old = tracer.json("print", directory, "--older-than", f"{last['time_ms'] - first['time_ms']}ms")
    assert old["exact"] and old["totals"] == {"live_bytes": 7000, "live_blocks": 1} and live(old, "before") == (7000, 1)

    def counts(function, field, bound):
        found = {}
        for row in (row for stack in last["stacks"] if function in functions(stack) for row in stack.get(field, [])):
            found[row[bound]] = found.get(row[bound], 0) + row["blocks"]
        return found

    assert counts("branch", "sizes", "up_to_bytes") == {8: 2, 16: 16, 32: 32, 64: 64}
    assert counts("during", "sizes", "up_to_bytes") == {128: 20}
    assert sum(count for bound, count in counts("during", "lifetimes", "under_ms").items() if bound > 1000) == 10
    assert sum(counts("branch", "lifetimes", "under_ms").values()) == 114
    assert "up to 128 B" in tracer.mtracer("print", directory, "--histograms").stdout
    assert "does not record the age" in tracer.mtracer("print", directory, "peak", "--older-than", "1s", status=2).stderr


def test_threads_are_named_and_ended_ones_merge(tracer):
    directory = two_snapshots(tracer, tracer.case("memory", "threads"))

    def rows(command):
        report = tracer.json(command, directory, "--by", "thread", "--focus", "during")
        return sorted((stack["frames"][0]["function"].rstrip("0123456789)"), stack["live_bytes"]) for stack in report["stacks"])

    assert rows("print") == [("late (ended", 30), ("reader (ended", 4000), ("stays (thread ", 500), ("stays (thread ", 500), ("writer (ended", 2000)]
    assert rows("diff") == [("stays (thread ", 500)]
