"""MTRACE_MEMORY, and what many stacks and threads cost."""

import pytest
from harness import PAGE_FIGURES, check_massif, functions, live, under

ROUND = 60000


def folded(report):
    return [stack for stack in report["stacks"] if stack.get("truncated") == "folded"]


def test_passing_stacks_are_folded_and_every_total_stays(tracer):
    whole, small = (tracer.exact_exit(tracer.case("many_stacks", "passing", **limit)) for limit in ({}, {"memory": "2M"}))
    assert not folded(whole) and "notes" not in whole and len(whole["stacks"]) > 2 * ROUND
    assert small["totals"] == whole["totals"] and small["peak_bytes"] == whole["peak_bytes"] and len(small["stacks"]) < ROUND / 2
    assert under(small, "during", "allocated_blocks") == under(small, "during", "temporary_blocks") == 2 * ROUND
    assert sum(size["blocks"] for stack in small["stacks"] for size in stack.get("sizes", ())) == small["totals"]["allocated_blocks"]
    assert "MTRACE_MEMORY" in small["notes"][0] and all(functions(stack)[0] == "during" for stack in folded(small))
    assert live(small, "passing") == (107, 2)
    assert live(tracer.json("print", tracer.directories()[-1], "peak"), "passing") == (1 << 20, 1)


def test_a_fold_between_two_snapshots_is_no_change(tracer):
    directory = tracer.directory(tracer.case("many_stacks", "passing", memory="2M").finish())
    report = tracer.json("diff", directory, "first", "second")
    assert [(functions(stack)[0], stack["live_bytes"], "main" in functions(stack)) for stack in report["stacks"] if stack["live_bytes"]] == [("after", 7, True)]
    assert min(stack["allocated_blocks"] for stack in report["stacks"]) >= 0 and under(report, "during", "allocated_blocks") == ROUND
    tracer.mtracer("diff", directory, "--focus", "passing", "--fail-over", 7)


def test_live_blocks_are_folded_last_and_a_filtered_gate_admits_it(tracer):
    process = tracer.case("many_stacks", "lasting", memory="4M", leaks=1)
    report, directory = tracer.exact_exit(process), tracer.directory(process)
    assert live(report, "during") == (24 * ROUND, ROUND) and report["totals"]["unreachable_bytes"] == 0
    assert 0 < sum(stack["live_blocks"] for stack in folded(report)) < ROUND and check_massif(directory / "exit.massif")
    assert "no path changed" in tracer.mtracer("diff", directory, 1, 2).stdout
    assert "(folded)" in tracer.mtracer("print", directory).stdout
    tracer.mtracer("print", directory, "--fail-over", "1G")
    assert "MTRACE_MEMORY" in tracer.mtracer("print", directory, "--fail-over", "1G", "--focus", "lasting", status=2).stderr


@pytest.mark.plain
@pytest.mark.parametrize("settings", [{"events": 1}, {"sample": 16, "seed": 1}], ids=str)
def test_forks_logs_and_samples_go_on_through_folds(tracer, settings):
    process = tracer.case("many_stacks", "forking", memory="2M", children="all", **settings).finish()
    for report in (tracer.snapshot(process), *tracer.descendants(process)):
        assert folded(report) and under(report, "during") == 0
        assert under(report, "during", "allocated_blocks") == pytest.approx(2 * ROUND, rel=0.02 if "sample" in settings else 0)
        if "events" in settings:
            assert under(report, "after") == (5 if report["pid"] == process.pid else 7)
            logged = {name: total for name, total in report["totals"].items() if name not in PAGE_FIGURES}
            assert tracer.json("print", tracer.directory(report["pid"]), "--at", "exit", "--top", 1)["totals"] == logged


@pytest.mark.parametrize("memory", ["256M", "8M"])
def test_threads_with_small_rings_and_caches_are_exact(tracer, memory):
    report = tracer.exact_exit(tracer.case("many_stacks", "crowd", memory=memory))
    counts = [stack["allocated_blocks"] for stack in report["stacks"] if functions(stack)[0] == "during"]
    assert counts == [100] * 4096 and live(report, "after") == (100, 100)


def node_counts(directory):
    return {name: (directory / f"{name}.massif").read_text().count(" n") for name in ("exit", "peak")}


def test_the_files_that_are_refreshed_have_small_trees(tracer):
    nodes = node_counts(tracer.directory(tracer.case("many_stacks", "some_thousands").finish()))
    assert nodes["peak"] <= 4000 < nodes["exit"] / 2


def test_a_huge_tree_is_pruned_and_loses_no_bytes(tracer):
    directory = tracer.directory(tracer.case("many_stacks", "lasting").finish())
    assert all(500 < count <= 2000 for count in node_counts(directory).values())
    assert all(check_massif(directory / f"{name}.massif")[0]["bytes"] >= 24 * ROUND for name in ("exit", "peak"))
    assert sum(stack["live_blocks"] == 1 for stack in tracer.json("print", directory / "peak.massif")["stacks"]) >= ROUND
