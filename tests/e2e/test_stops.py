"""What stopping a program's threads, and making one of them call us, must leave as it was."""

import os

import pytest
from harness import PYTHON, under

pytestmark = pytest.mark.plain
NOT_SUPPORTED = 77


def start(tracer, case, **settings):
    process = tracer.case("stops", case, **settings)
    if process.stdout.readline() != "ready\n":
        assert process.wait() == NOT_SUPPORTED, process.stderr.read()
        pytest.skip("the kernel or glibc lacks it")
    return process


@pytest.mark.parametrize("call", ["epoll_wait", "sigtimedwait", "io_uring", "io_getevents", "io_pgetevents", "read", "recv", "poll", "nanosleep"])
def test_a_timer_fires_though_scans_come_more_often(tracer, call):
    process = tracer.case("stops", "waits_for_a_timer", call, scan=1, every="100ms")
    if process.wait(timeout=60) == NOT_SUPPORTED:
        pytest.skip("the kernel lacks it")
    assert tracer.snapshot(process.finish(), "0001")["totals"]["unreachable_bytes"] == 0


def test_asyncio_wakes_up_though_scans_come_more_often(tracer):
    assert tracer.start(PYTHON, "-c", "import asyncio; asyncio.run(asyncio.sleep(3))", scan=1, every="500ms").wait(timeout=60) == 0


def test_a_wait_with_no_timer_is_not_cut_short(tracer):
    process = start(tracer, "waits_with_no_timer", LD_PRELOAD="")
    for command in ("inspect", "attach", "leaks", "detach"):
        tracer.mtracer(command, process.pid)
    process.go().finish()


def test_attach_aborts_a_restartable_sequence(tracer):
    process = start(tracer, "counts_in_restartable_sequences", LD_PRELOAD="")
    for command in ("attach", "detach") * 3:
        tracer.mtracer(command, process.pid)
    process.terminate()
    process.finish()


@pytest.mark.parametrize("is_traced", [False, True])
def test_a_scan_waits_for_no_userfaultfd(tracer, is_traced):
    process = start(tracer, "has_a_userfaultfd", **({} if is_traced else {"LD_PRELOAD": ""}))
    assert tracer.json("leaks", process.pid)["totals"]["unreachable_bytes"] == 0
    process.go().finish()


def test_attach_takes_no_thread_whose_own_stack_is_too_small(tracer):
    process = start(tracer, "has_a_stack_above_its_data", LD_PRELOAD="")
    result = tracer.start(tracer.build / "mtracer", "attach", process.pid, LD_PRELOAD="")
    errors = result.communicate(timeout=120)[1]
    assert result.returncode == 0 or "no thread of it was seen" in errors
    process.go().finish()


@pytest.mark.parametrize("is_traced", [False, True])
def test_holders_keep_their_names_among_threads_that_end_at_once(tracer, is_traced):
    process = start(tracer, "has_short_threads", **({} if is_traced else {"LD_PRELOAD": ""}))
    for _ in range(15 * int(os.environ.get("TEST_RACE_ROUNDS", 2))):
        report = tracer.json("holders", process.pid)
        assert "kept_by_a_global" in [row["root"]["name"] for row in report["holders"]]
    assert not is_traced or under(tracer.snap(process), "during") == 5000
