"""Races, dead collectors and other situations that must leave the program unharmed."""

import os
import shutil
import signal
import threading
import time
from pathlib import Path

import pytest
from harness import children_of, sh, stopped, under, until

REFUSALS = ("its collector is starting", "another mtracer", "already traced", "not traced", "just ended", "ended without answering",
            "cannot reach the collector")


def untraced(tracer, case):
    return tracer.case("hazards", case, LD_PRELOAD="").ready()


@pytest.mark.plain
@pytest.mark.parametrize("round_number", range(int(os.environ.get("TEST_RACE_ROUNDS", 2))))
def test_attach_detach_and_snap_all_at_once(tracer, round_number):
    process, results, end = untraced(tracer, "five_threads"), [], time.monotonic() + 2

    def repeat(*command):
        while time.monotonic() < end or {"attach", "detach"} - {name for name, result in results if not result.returncode}:
            results.append((command[0], sh(tracer.build / "mtracer", *command, process.pid, cwd=tracer.folder, check=False)))
            if process.poll() is not None or time.monotonic() > end + 60:
                return

    commands = [("attach", "--depth", 8), ("attach", "--depth", 900, "--unwind", "verify"), ("detach",), ("detach",), ("snap",)]
    loops = [threading.Thread(target=repeat, args=command) for command in commands]
    for loop in loops:
        loop.start()
    for loop in loops:
        loop.join()
    process.terminate()
    assert process.finish().errors == ""
    assert {"attach", "detach"} <= {name for name, result in results if not result.returncode}
    assert [result.stderr for _, result in results if result.returncode and not any(cause in result.stderr for cause in REFUSALS)] == []


@pytest.mark.plain
@pytest.mark.parametrize("fate", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "stopped"])
def test_a_lost_collector_costs_the_family_one_wait(tracer, fate):
    process = tracer.case("hazards", "forks_one_by_one").ready()
    collector = tracer.listed(process)["collector_pid"]
    os.kill(collector, fate)
    try:
        assert int(process.go().finish().output) <= 1
    finally:
        if fate == signal.SIGSTOP:
            os.kill(collector, signal.SIGKILL)


@pytest.mark.parametrize("unwinder", ["libunwind", "verify"])
def test_libunwind_is_never_called_under_an_allocators_lock(tracer, unwinder):
    report = tracer.snapshot(tracer.case("locking_allocator", unwind=unwinder).finish())
    assert under(report, "main", "mapped_bytes") == (1 << 20) + 4096


@pytest.mark.plain
def test_a_collector_that_is_stopped_in_mid_scan_lets_the_program_go(tracer):
    process = tracer.case("leaks", "large").ready()
    collector = tracer.listed(process)["collector_pid"]
    scan = tracer.start(tracer.build / "mtracer", "leaks", process.pid, LD_PRELOAD="")

    def is_held():
        return "TracerPid:\t0" not in Path(f"/proc/{process.pid}/status").read_text()

    while not is_held():
        assert scan.poll() is None, "the scan was over before it was seen"
    with stopped(collector):
        until(lambda: not is_held(), seconds=30)
        process.go().ready()
    process.go().finish()


def test_an_ignored_signal_takes_a_snapshot_during_system(tracer):
    process = tracer.case("hazards", "ignores_the_signal_in_system", only="hazards").ready()
    caught = Path(f"/proc/{process.pid}/status")
    until(lambda: int(caught.read_text().split("SigCgt:")[1].split()[0], 16) >> (signal.SIGUSR1 - 1) & 1)
    process.send_signal(signal.SIGUSR1)
    assert under(tracer.snapshot(process, "0001"), "before") == 10 and children_of(process.pid)
    assert process.go().finish().errors == ""


def test_attach_works_after_a_copy_of_mtracer_that_lacked_its_collector(tracer):
    process, copy = untraced(tracer, "handles_the_signal"), tracer.folder / "copy"
    copy.mkdir()
    for name in ("mtracer", "libmtrace.so"):
        shutil.copy(tracer.build / name, copy)
    assert "cannot find mtrace-collector" in sh(copy / "mtracer", "attach", process.pid, check=False).stderr
    shutil.copy(tracer.build / "mtrace-collector", copy)
    sh(copy / "mtracer", "attach", process.pid, cwd=tracer.folder)
    tracer.mtracer("detach", process.pid)
    (copy / "mtrace-collector").unlink()
    tracer.mtracer("attach", process.pid)
    assert tracer.snap(process)["pid"] == process.pid


def test_attach_says_that_the_program_handles_the_signal(tracer):
    process = untraced(tracer, "handles_the_signal")
    errors = tracer.mtracer("attach", process.pid).stderr
    assert "handles SIGUSR1 itself" in errors and "--signal none" in errors
    tracer.mtracer("detach", process.pid)
    assert tracer.mtracer("attach", "--signal", "none", process.pid).stderr == ""


def test_a_go_program_is_refused_with_the_cause(tracer):
    (tracer.folder / "main.go").write_text("""package main
// #include <stdlib.h>
import "C"
func main() { print("ready\\n"); for { C.free(C.malloc(1)) } }
""")
    sh("go", "build", "-o", "app", "main.go", cwd=tracer.folder, timeout=600, env=os.environ | {"CGO_ENABLED": "1", "GOPROXY": "off"})
    process = tracer.start("./app", LD_PRELOAD="")
    assert process.stderr.readline() == "ready\n"
    assert "it is a Go program" in tracer.mtracer("attach", process.pid, status=2).stderr and process.poll() is None


@pytest.mark.plain
@pytest.mark.parametrize("unwinder", ["libunwind", "verify"])
@pytest.mark.parametrize("holder", ["allocates", "never_allocates"])
def test_a_child_never_waits_for_a_lock_that_another_thread_had_at_the_fork(tracer, unwinder, holder):
    process = tracer.case("hazards", "fork_under_loaders_lock", holder, unwind=unwinder, children="all").finish()
    assert [under(report, "after") for report in tracer.descendants(process)] == [1]


@pytest.mark.parametrize("crash", ["fault", "abort"])
def test_a_thread_that_crashes_while_the_exit_waits_for_its_files_is_held(tracer, crash):
    process = tracer.case("hazards", "late_crash", crash).ready()
    collector = tracer.listed(process)["collector_pid"]
    with stopped(collector):
        process.go().ready()
        time.sleep(0.1)
    process.finish()


def test_a_signal_that_comes_as_the_collector_starts_takes_a_snapshot(tracer):
    process = tracer.start(tracer.compile("signalled_early.c", "-rdynamic")).finish()
    assert tracer.snapshot(process, "0001")["trigger"] == "signal"
