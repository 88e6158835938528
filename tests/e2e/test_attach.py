"""attach and detach."""

import os
import re
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import children_of, is_alive, live, needs_root, status_kb, stopped, under, until
from servers import Redis


def untraced(tracer, case, *flags, **options):
    library = tracer.compile("late.c", "-shared", "-fPIC", name="liblate.so")
    program = tracer.compile("live.c", f"-Wl,--enable-new-dtags,-rpath,{library.parent}", *flags)
    return tracer.start(program, case, LD_PRELOAD="", **options).ready()


def catches_usr1(pid):
    return int(re.search(r"SigCgt:\s+(\w+)", Path(f"/proc/{pid}/status").read_text())[1], 16) >> (signal.SIGUSR1 - 1) & 1


@pytest.mark.parametrize("flags", [(), ("-Wl,-z,now,-z,relro", "-fno-plt"), ("-no-pie", "-fno-pic"), ("-ljemalloc",)], ids=str)
def test_every_route_is_redirected_and_restored(tracer, flags):
    process = untraced(tracer, "routes", *flags)
    for round_number, settings in enumerate([(), ("--sample", "1G"), ("--depth", 8)]):
        assert "attached" in tracer.mtracer("attach", process.pid, *settings).stdout
        assert "already traced" in tracer.mtracer("attach", process.pid, status=2).stderr
        process.go().ready().go().ready().send_signal(signal.SIGUSR1)
        directory = tracer.wait_for(tracer.directories()[round_number], "0001")
        tracer.mtracer("detach", process.pid)
        report = tracer.json("print", directory, "exit")
        assert report["ending"] == "left running by detach" and "earlier blocks are unknown" in str(report["warnings"])
        if "--sample" not in settings:
            assert (live(report, "during"), live(report, "through_libc"), live(report, "late_call")) == ((200, 2), (16, 2), (66, 2))
            assert under(report, "late_constructor", "allocated_bytes") == 22 and live(report, "before") == (0, 0)
        assert not catches_usr1(process.pid) and not tracer.listed(process)
        process.go().ready()
    assert "not traced" in tracer.mtracer("detach", process.pid, status=2).stderr


def test_detach_ends_a_collector_that_the_program_has_given_up_on(tracer):
    process = tracer.case("processes", "floods_on_request").ready()
    collector = tracer.listed(process)["collector_pid"]
    with stopped(collector):
        process.go().ready()
    tracer.mtracer("detach", process.pid)
    report = tracer.snapshot(process)
    assert report["ending"] == "left running by detach" and not report["exact"] and report["lost_events"] > 3000000
    until(lambda: not is_alive(collector))
    tracer.mtracer("attach", process.pid)
    process.go().finish()


@pytest.mark.parametrize("flags", [(), ("-l:libjemalloc_pic.a", "-lm")], ids=str)
@pytest.mark.parametrize("name", ["USR1", "USR2"])
def test_a_forked_child_that_was_left_untraced_still_has_our_handler(tracer, name, flags):
    process = tracer.start(tracer.compile("live.c", *flags), "in_a_child", children="none").ready()
    [child] = children_of(process.pid)
    assert tracer.mtracer("attach", child, "--signal", name).stderr == ""
    process.go().ready()
    os.kill(child, signal.Signals[f"SIG{name}"])
    directory = tracer.wait_for(tracer.directory(child), "0001")
    process.go().ready()
    tracer.mtracer("detach", child)
    assert [path.name for path in directory.glob("0*.snap")] == ["0001.snap"] and not catches_usr1(child)
    report = tracer.json("print", directory, 1)
    assert (live(report, "during"), live(report, "before")) == ((200, 1), (0, 0))
    process.go().finish()


def test_interrupted_waits_go_on(tracer):
    process = untraced(tracer, "waits")
    for _ in range(2):
        tracer.mtracer("attach", process.pid)
        tracer.mtracer("detach", process.pid)
        if not _:
            process.ready()
    tracer.mtracer("attach", process.pid)
    assert process.go().finish().errors == ""
    assert tracer.json("print", tracer.directories()[-1], "exit")["exit_status"] == 0


def test_a_preloaded_program_can_be_detached_and_attached(tracer):
    process = tracer.case("live", "steps").ready()
    tracer.mtracer("detach", process.pid)
    process.go().ready()
    tracer.mtracer("attach", process.pid)
    process.go().ready().go().finish()
    assert [tracer.json("print", directory)["totals"]["live_bytes"] for directory in tracer.directories()] == [100, 3]


@pytest.mark.plain
def test_200_rounds_on_8_threads_that_allocate_and_dlopen(tracer):
    process = untraced(tracer, "busy")
    sizes = []
    for _ in range(200):
        tracer.mtracer("attach", process.pid)
        tracer.mtracer("detach", process.pid)
        sizes.append(status_kb(process.pid, "VmRSS"))
    process.terminate()
    assert process.finish().errors == "" and sizes[-1] - sizes[20] < 10000
    assert len(list(tracer.folder.glob("mtrace.*/exit.snap"))) == 200


@pytest.mark.plain
def test_the_program_survives_mtracer_being_killed_at_any_point(tracer):
    for case in ("busy", "routes"):
        process = untraced(tracer, case)
        for delay in range(30):
            command = "detach" if tracer.listed(process) else "attach"
            with subprocess.Popen([tracer.build / "mtracer", command, str(process.pid)], cwd=tracer.folder, stdout=subprocess.DEVNULL,
                                  stderr=subprocess.DEVNULL) as victim:
                until(lambda: victim.poll() is not None or "TracerPid:\t0" not in Path(f"/proc/{process.pid}/status").read_text())
                time.sleep(delay / 2000)
                victim.kill()
        if case == "routes":
            process.go().ready()
        process.terminate()
        assert process.finish(0 if case == "busy" else -signal.SIGTERM).errors == ""


@pytest.mark.plain
def test_redis_under_load(tracer):
    redis = Redis(tracer, LD_PRELOAD="")
    load = tracer.start("redis-benchmark", "-s", "redis.sock", "-t", "get", "-c", 4, "-l", "-q", "-e", LD_PRELOAD="")
    tracer.mtracer("attach", redis.process.pid)
    tracer.snap(redis.process)
    redis.load(20000)
    tracer.snap(redis.process)
    tracer.mtracer("detach", redis.process.pid)
    diff = tracer.json("diff", tracer.directory(redis.process))
    assert under(diff, "processMultibulkBuffer") >= 20000 * 100 and under(diff, "setCommand", "live_blocks") >= 2 * 20000
    assert load.poll() is None and redis.info("total_error_replies") == "0" and redis.ask("dbsize") == "20000"
    load.kill()
    redis.stop()


def test_refusals_name_the_cause_and_leave_the_process_alone(tracer):
    process = tracer.start(tracer.compile("../../examples/service.c", "-static"), LD_PRELOAD="")
    assert "statically linked" in tracer.mtracer("attach", process.pid, status=2).stderr
    assert "served" in process.go().finish().output
    process = untraced(tracer, "steps")
    assert "cannot write to" in tracer.mtracer("attach", process.pid, "--dir", "/dev/null/x", status=2).stderr
    process.send_signal(signal.SIGSTOP)
    until(lambda: "stopped" in Path(f"/proc/{process.pid}/status").read_text())
    assert "kill -CONT" in tracer.mtracer("attach", process.pid, status=2).stderr
    assert is_alive(process.pid) and "libmtrace" not in Path(f"/proc/{process.pid}/maps").read_text()


@needs_root
def test_another_users_process(public_tracer):
    tracer = public_tracer
    process = tracer.case("live", "steps", LD_PRELOAD="").ready()
    assert "belongs to uid 0" in tracer.mtracer("attach", process.pid, status=2, user=65534).stderr
    theirs = tracer.start(tracer.compile("live.c"), "steps", LD_PRELOAD="", preexec_fn=lambda: os.setuid(65534)).ready()
    tracer.mtracer("attach", theirs.pid)
    assert live(tracer.snap(theirs.go().ready()), "during") == (20, 1)


def test_a_program_whose_threads_all_wait(tracer):
    """From glibc 2.41 on they wait in code that lies just before malloc's: see tests/run-sid."""
    process = tracer.start(tracer.compile("portable.c"), "threaded_service", LD_PRELOAD="").ready()
    tracer.mtracer("attach", process.pid)
    assert under(tracer.snap(process.go().ready()), "during") == 1000
    tracer.mtracer("detach", process.pid)
