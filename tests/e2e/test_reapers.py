"""Pid 1 and subreapers, to which every orphan comes."""

import os
import signal

import pytest
from harness import AS_PID_1, PYTHON, check_massif, children_of, is_alive, is_finished, needs_root, skip_without, stopped, under, until

pytestmark = pytest.mark.plain


def test_a_subreaper_does_not_adopt_the_collector(tracer):
    tracer.case("processes", "as_subreaper", only="reaper").finish()
    assert under(tracer.snapshot(tracer.directories("reaper.*")[0]), "after") == 5


def test_running_as_pid_1(tracer):
    skip_without(*AS_PID_1, "true")
    tracer.start(*AS_PID_1, tracer.compile("processes.c"), "notices_nothing", only="processes").finish()
    assert under(tracer.snapshot(1), "after") == 5


@pytest.mark.parametrize("start", [(), AS_PID_1], ids=["subreaper", "pid_1"])
def test_a_reaper_never_sees_its_helpers_collectors(tracer, start):
    skip_without(*start, "true")
    process = tracer.start(*start, tracer.compile("reapers.c"), "reaps_helpers", children="all").finish()
    assert under(tracer.snapshot(1 if start else process), "after") == 5 and len(tracer.directories("false.*", least=20)) == 20


@pytest.mark.parametrize("case", ["ignores_its_childrens_ends", "waits_for_a_clone_child_that_executes"])
def test_pid_1_that_ignores_sigchld_may_wait_for_children_of_every_kind(tracer, case):
    skip_without(*AS_PID_1, "true")
    tracer.start(*AS_PID_1, tracer.compile("reapers.c"), case, only="reapers").finish()
    assert tracer.snapshot(1)["exit_status"] == 0


def test_a_helper_that_is_killed_as_it_starts_leaves_no_stranger(tracer):
    tracer.exact_exit(tracer.case("reapers", "kills_helpers_as_they_start"))


def test_a_subreaper_made_through_ctypes_sees_only_its_own_children(tracer):
    script = """import ctypes, os
ctypes.CDLL("libc.so.6").prctl(36, 1, 0, 0, 0)
for _ in range(20): assert os.posix_spawn("/bin/true", ["true"], os.environ) == os.wait()[0]"""
    tracer.exact_exit(tracer.start(PYTHON, "-c", script))


def test_an_entry_point_that_executes_its_program_leaves_nothing_behind(tracer):
    skip_without(*AS_PID_1, "true")
    process = tracer.start(*AS_PID_1, "sh", "-c", 'exec env "$@"', "sh", tracer.compile("processes.c"),
                           "grows_on_request", 1, children="all").ready()
    (init,) = children_of(process.pid)
    assert len(children_of(init)) == 1
    assert "exec" in tracer.snapshot(tracer.directories("env.1")[0])["ending"]


@needs_root
@pytest.mark.parametrize("collector_is_stopped", [False, True])
def test_pid_1_may_drop_its_rights_and_execute_while_a_worker_lives(public_tracer, collector_is_stopped):
    tracer, start = public_tracer, ("unshare", "-pf", "--mount-proc")
    skip_without(*start, "true")
    process = tracer.start(*start, tracer.compile("reapers.c"), "drops_rights_and_executes", only="reapers").ready()
    (init,) = children_of(process.pid)
    keeper, _worker = children_of(init)
    if collector_is_stopped:
        os.kill(children_of(keeper)[0], signal.SIGSTOP)
    process.go().ready()
    until(lambda: collector_is_stopped or not is_alive(keeper), seconds=20)
    process.finish()


def test_strace_as_pid_1_resumes_the_collectors_that_it_follows(tracer):
    skip_without(*AS_PID_1, "strace", "true")
    assert tracer.start(*AS_PID_1, "strace", "-f", "-o", "/dev/null", "echo", "hello").finish().output == "hello\n"


@pytest.mark.parametrize("case", ["waits_once_for_each_signal", "becomes_one_by_a_raw_call"])
def test_a_reaper_that_may_see_a_collector_end_runs_on_and_is_told(tracer, case):
    process = tracer.case("reapers", case)
    until(lambda: tracer.listed(process) and "adopts its helpers' collectors" in str(tracer.snap(process).get("notes")))
    tracer.exact_exit(process)


def test_a_pid_1_with_a_foreign_proc_keeps_its_own_children(tracer):
    skip_without(*AS_PID_1, "true")
    tracer.start(*AS_PID_1, tracer.compile("reapers.c"), "reaps_under_a_foreign_proc").finish()


def test_the_checkpoint_survives_pid_1s_death(tracer):
    skip_without(*AS_PID_1, "true")
    process = tracer.start(*AS_PID_1, tracer.compile("processes.c"), "grows_on_request", 1, only="processes").ready()
    directory = tracer.wait_for(1, "checkpoint")
    os.kill(children_of(process.pid)[0], signal.SIGKILL)
    until(lambda: is_finished(directory))
    assert tracer.json("print", directory, "checkpoint")["totals"]["live_bytes"] == 1 << 20
    check_massif(directory / "checkpoint.massif")


def test_a_collector_that_gets_its_dead_childs_pid_does_not_wait_for_itself(tracer):
    skip_without(*AS_PID_1, "true")
    process = tracer.start(*AS_PID_1, tracer.compile("reapers.c"), "frees_a_childs_pid", only="reapers", children="all").ready()
    (init,) = children_of(process.pid)
    (keeper,) = children_of(init)
    (collector,) = children_of(keeper)
    with stopped(collector):
        answer = process.go().stdout.readline()
    if answer == "not allowed\n":
        pytest.skip("this kernel does not let the next pid be chosen")
    child = until(lambda: [d for d in tracer.directories() if d != tracer.directory(1)])[0]
    snapshot = tracer.snapshot(child)
    assert snapshot["exact"] and under(snapshot, "during") == 20
