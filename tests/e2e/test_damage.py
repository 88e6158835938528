"""Stacks that are damaged, or shared by greenlets, end there. The program and the trace go on."""

import os

import pytest
from harness import PROGRAMS, PYTHON, ROOT, functions, is_alive, live, until

pytestmark = pytest.mark.plain
ROUNDS = range(int(os.environ.get("TEST_RACE_ROUNDS", 1)))


@pytest.mark.parametrize("unwinder", ["fast", "verify"])
@pytest.mark.parametrize("flag", ["-fomit-frame-pointer", "-fno-omit-frame-pointer"])
@pytest.mark.parametrize("case", ["on_the_first_stack", "on_a_threads_stack", "on_a_coroutines_stack"])
def test_garbage_in_callers_frames_costs_only_those_frames(tracer, case, flag, unwinder):
    report = tracer.exact_exit(tracer.start(tracer.compile("damage.c", flag), case, 1, unwind=unwinder, depth=32))
    assert live(report, "during") == (20000 * 10, 20000)
    assert all(functions(stack)[1] == "allocate_under_damage" for stack in report["stacks"] if functions(stack)[0] == "during")
    assert not any("stale" in functions(stack) for stack in report["stacks"])


def test_memory_that_a_walk_strayed_into_is_not_read_again(tracer):
    report = tracer.exact_exit(tracer.start(tracer.compile("damage.c", "-fno-omit-frame-pointer"), "beside_memory_that_goes"))
    assert live(report, "during") == (20, 2)


def python_frames(stack):
    return [frame["function"] for frame in stack["frames"] if frame.get("language") == "python"]


@pytest.mark.parametrize("round_number", ROUNDS)
def test_a_greenlets_stack_ends_at_its_start(tracer, round_number):
    process = tracer.start(PYTHON, PROGRAMS / "languages/greenlets.py").ready()
    report = tracer.json("print", tracer.mtracer("snap", process.pid).stdout.strip(), "--focus", "^work$")
    buffers = [stack for stack in report["stacks"] if stack["live_bytes"] == 2000 * stack["live_blocks"] > 0]
    assert report["exact"] and sum(stack["live_blocks"] for stack in buffers) == 9000
    for stack in buffers:
        assert python_frames(stack) == ["work"] and "greenlet" in stack["frames"][-1]["module"] and "truncated" not in stack
    process.go().finish()


@pytest.mark.parametrize("unwinder", ["libunwind", "verify"])
def test_libunwind_is_kept_out_of_greenlets(tracer, unwinder):
    process = tracer.start(PYTHON, PROGRAMS / "languages/greenlets.py", unwind=unwinder).ready()
    assert tracer.json("print", tracer.wait_for(process.go().finish(), "exit"), "--top", 1)["exact"]


@pytest.mark.parametrize("round_number", ROUNDS)
def test_a_gevent_server_under_load(tracer, round_number):
    process = tracer.start(PYTHON, PROGRAMS / "languages/gevent_server.py").ready()
    report = tracer.json("print", tracer.mtracer("snap", process.pid).stdout.strip(), "--focus", "^application$")
    buffers = [stack for stack in report["stacks"] if python_frames(stack)[:1] == ["application"] and stack["live_bytes"] == 1000 * stack["live_blocks"]]
    assert report["exact"] and sum(stack["live_blocks"] for stack in buffers) == 500
    process.go().finish()


@pytest.mark.parametrize("round_number", range(4))
def test_detach_and_attach_work_after_garbage_has_stopped_the_trace(tracer, round_number):
    process = tracer.start(tracer.compile("forged.c", "-I", ROOT / "lib"), "detach").ready()
    collector = tracer.listed(process)["collector_pid"]
    assert not tracer.snap(process)["exact"]
    assert "its files are in" in tracer.mtracer("detach", process.pid).stdout
    until(lambda: not is_alive(collector))
    tracer.mtracer("attach", process.pid)
    assert tracer.snap(process)["lost_events"] == 0
