"""However a process starts, changes or ends."""

import os
import random
import signal
import struct
import time
from pathlib import Path

import pytest
from harness import check_massif, children_of, is_alive, is_finished, live, needs_root, sh, skip_without, status_kb, stopped, under, until

pytestmark = pytest.mark.plain


@pytest.mark.parametrize("how, status, ending", [
    ("9", -9, "SIGKILL"), ("group", -9, "SIGKILL"), ("11", -11, "SIGSEGV"), ("6", -6, "SIGABRT"),
    ("_exit", 3, "status 3"), ("exit", 4, "status 4"), ("exec", 0, "exec")])
def test_every_ending_leaves_an_exact_exit_snapshot(tracer, how, status, ending):
    process = tracer.case("processes", "ends", how)
    # Not reaped yet, so that the ending can be known on any kernel.
    report = tracer.snapshot(until(lambda: tracer.directories("processes.*"))[0])
    process.finish(status)
    assert report["exact"] and live(report, "after") == (777, 1) and under(report, "during", "freed_blocks") == 1000
    assert ending in report["ending"]


def test_100_runs_killed_at_random_moments(tracer):
    moments, counters = random.Random(1), tracer.folder / "counters"
    for _ in range(100):
        counters.write_bytes(bytes(4096))
        process = tracer.case("processes", "until_killed", counters).ready()
        time.sleep(moments.uniform(0, 0.03))
        process.kill()
        report = tracer.snapshot(process.finish(-signal.SIGKILL))
        assert 0 <= under(report, "during", "live_blocks") - sum(struct.unpack("3q", counters.read_bytes()[:24])) <= 3
        assert report["exact"] and under(report, "before", "live_blocks") <= 3


def test_exit_while_other_threads_allocate(tracer):
    assert live(tracer.exact_exit(tracer.case("processes", "exit_under_threads")), "after") == (5, 1)


def test_the_checkpoint_survives_the_collectors_death(tracer):
    process = tracer.case("processes", "grows_on_request", 3).ready().go().ready()
    directory = tracer.wait_for(process, "checkpoint")
    process.go().ready()
    until(lambda: tracer.json("print", directory, "checkpoint")["totals"]["live_bytes"] == 3 << 20)
    collector = tracer.listed(process)["collector_pid"]
    os.kill(collector, signal.SIGKILL)
    process.kill()
    until(lambda: is_finished(directory))
    report = tracer.json("print", directory)
    assert report["name"] == "checkpoint" and "no exit snapshot" in report["notes"][0]


def test_files_are_whole_whenever_the_collector_is_killed(tracer):
    for delay in range(10):
        process = tracer.case("stacks", "busy", every="10ms").ready()
        directory, collector = tracer.wait_for(process, "0001"), tracer.listed(process)["collector_pid"]
        time.sleep(delay * 0.003)
        os.kill(collector, signal.SIGKILL)
        process.go().ready().finish()
        assert len(tracer.json("list", directory)["snapshots"]) >= 2
        check_massif(directory / "timeline.massif")


def test_a_stopped_collector_delays_the_program_once_and_the_loss_is_stated(tracer):
    process = tracer.case("processes", "floods_on_request").ready()
    collector = tracer.listed(process)["collector_pid"]
    with stopped(collector):
        process.go().ready()
        assert "is stopped" in tracer.mtracer("snap", process.pid, status=2).stderr
        assert f"process {process.pid} is not listed: its collector (pid {collector}) is stopped" in tracer.mtracer("ps").stderr
    report = tracer.snapshot(process.finish())
    assert not report["exact"] and report["lost_events"] > 3000000 and "untraced" in report["warnings"][0]


def test_the_program_outlives_a_killed_collector_and_the_loss_is_stated(tracer):
    process = tracer.case("processes", "floods_on_request").ready()
    tracer.snap(process)
    os.kill(tracer.listed(process)["collector_pid"], signal.SIGKILL)
    process.go().ready().finish()
    assert "what came after the last snapshot is lost" in tracer.mtracer("print", tracer.directory(process)).stdout


def test_a_daemon_that_drops_everything(tracer):
    (tracer.folder / "jail").mkdir()
    first = tracer.case("processes", "becomes_daemon", tracer.folder / "jail", preexec_fn=lambda: os.umask(0)).finish()
    directory = until(lambda: list(tracer.folder.glob("mtrace.processes.*/0001.massif")))[0].parent
    report = tracer.snapshot(directory)
    assert report["exact"] and (under(report, "before"), under(report, "after")) == (100, 200)
    assert report["pid"] != first.pid and "processes becomes_daemon" in report["command"]
    assert not any(path.stat().st_mode & 0o022 for path in [directory, *directory.iterdir()])


@pytest.mark.parametrize("start", ["thread", "fork"])
def test_a_daemon_is_still_traced_when_its_parent_is_long_gone(tracer, start):
    first = tracer.case("processes", "outlives_its_parent", start).ready()
    name = Path(f"/proc/{tracer.listed(first)['collector_pid']}/comm")
    first.go().ready()
    until(lambda: name.read_text() == "mtrace-wait\n")  # it has given its shared memory back
    first.go()
    report = tracer.snapshot(until(lambda: list(tracer.folder.glob("mtrace.processes.*/0001.massif")))[0].parent, "0001")
    assert report["exact"] and under(report, "during") == 30


def test_a_child_of_a_threaded_program_starts_from_its_parents_blocks(tracer):
    process = tracer.case("processes", "fork_among_threads", children="all").finish()
    *children, parent = [tuple(map(int, line.split())) for line in process.output.splitlines()]
    for pid, made in children:
        report = tracer.snapshot(pid)
        assert report["exact"] and (under(report, "before"), under(report, "after")) == (0, 50)
        assert 0 <= under(report, "during", "live_blocks") - made <= 2 and report["unknown_frees"] == 0
    report = tracer.snapshot(process)
    assert [under(report, name) for name in ("before", "during", "after")] == [1000, 8 * parent[1], 0]


def test_a_raw_clone_is_traced_apart_and_says_what_it_lacks(tracer):
    process = tracer.case("processes", "raw_clone", children="all")
    assert tracer.exact_exit(process)["totals"]["live_bytes"] == 40
    (child,) = tracer.descendants(process)
    assert child["totals"]["live_bytes"] == 20 and "earlier blocks are unknown" in child["warnings"][0]


def test_a_child_in_a_new_pid_namespace(tracer):
    skip_without("unshare", "-Upf", "true")
    tracer.case("processes", "fork_into_pid_namespace", children="all").finish()
    assert sorted(tracer.snapshot(d)["totals"]["live_bytes"] for d in tracer.directories(least=2)) == [10, 30]


def test_a_daemon_in_a_new_pid_namespace_is_found_after_its_parent_has_gone(tracer):
    skip_without("unshare", "-Urpf", "true")
    process = tracer.case("processes", "daemon_in_pid_namespace", children="all").ready()
    collector = tracer.listed(process)["collector_pid"]
    with stopped(collector):
        process.go()
        assert {process.stdout.readline() for _ in range(2)} == {"orphaned\n", "ready\n"}
    (init,) = children_of(process.pid)
    (daemon,) = children_of(init)
    until(lambda: tracer.listed(daemon), seconds=20)
    process.finish()
    assert [under(tracer.snapshot(daemon), name) for name in ("before", "during", "after")] == [10, 20, 30]


def test_vfork_spawn_and_system(tracer):
    process = tracer.case("processes", "spawns").finish()
    until(lambda: is_finished(tracer.directory(process)))
    report = tracer.snapshot(process)
    assert (under(report, "before"), under(report, "after"), len(tracer.directories())) == (10, 20, 1)


@pytest.mark.parametrize("how", [("after_exec",), ()], ids=["after_exec", "at_once"])
def test_a_vfork_childs_exit_is_not_the_programs(tracer, how):
    process = tracer.case("processes", "vfork_child_exits", *how).ready().ready().go().ready()
    until(lambda: under(tracer.snapshot(process, "checkpoint"), "after") == 1 << 20)
    process.kill()
    until(lambda: is_finished(tracer.directory(process)))
    report = tracer.snapshot(process)
    assert under(report, "after") == 1 << 20 and "SIGKILL" in report["ending"]


def test_an_exec_after_unshare_leaves_pid_1_to_the_programs_child(tracer):
    skip_without("unshare", "-Upf", "true")
    assert "another pid namespace" in tracer.start("unshare", "-Up", tracer.compile("processes.c"), "forks_once").finish().errors


@needs_root
def test_an_undumpable_child_says_why_it_may_lack_names(public_tracer):
    tracer = public_tracer
    process = tracer.case("processes", "forks_undumpable", children="all", preexec_fn=lambda: os.setuid(65534)).finish()
    (child,) = tracer.descendants(process)
    assert child["totals"]["live_bytes"] == 20 and "undumpable" in str(child["notes"])


def test_a_re_exec_gets_its_own_directory_and_the_older_mentions_it(tracer):
    process = tracer.case("processes", "execs_itself", "again").finish()
    first, second = tracer.directories()
    assert second.name == f"mtrace.processes.{process.pid}.2"
    assert [under(tracer.snapshot(directory), "after") for directory in (first, second)] == [1, 2]
    assert second.name in tracer.mtracer("print", first).stdout


@pytest.mark.parametrize("settings, expected", [({}, 0), ({"children": "all"}, 50), ({"children": "none"}, 0)])
def test_a_script_that_runs_50_helpers(tracer, settings, expected):
    process = tracer.start("bash", "-c", "cd /; for i in {1..50}; do /bin/true; done; :", **settings).finish()
    until(lambda: is_finished(tracer.directory(process)))
    assert len(tracer.directories("true.*", least=expected)) == expected
    assert ("50 short-lived descendants" in (tracer.directory(process) / "log").read_text()) == (not settings)


def test_descendants_that_are_slow_or_large_leave_files(tracer):
    tracer.start("bash", "-c", "sleep 1.2; perl -e '$x = 1 x 20e6'; :", dir="out/here").finish()
    assert {d.name.split(".")[1] for d in tracer.folder.glob("out/here/*")} == {"bash", "sleep", "perl"}


def test_only_matching_programs_are_traced(tracer):
    tracer.start("bash", "-c", f"/bin/true; {tracer.compile('calls.c')} known_sizes; :", only="cal*").finish()
    assert [d.name.split(".")[1] for d in tracer.directories()] == ["calls"]


def test_run_finds_a_matching_program_that_started_elsewhere(tracer):
    (tracer.folder / "sub").mkdir()
    summary = tracer.mtracer("run", "--only", "calls", "--dir", "out", "sh", "-c", f"cd sub; {tracer.compile('calls.c')} known_sizes; :").stderr
    assert len(list(tracer.folder.glob("out/mtrace.calls.*"))) == 1 and "known_sizes" in summary


@pytest.mark.parametrize("unwind", ["fast", "libunwind"])
def test_the_program_sees_no_child_descriptor_or_thread(tracer, unwind):
    process = tracer.case("processes", "notices_nothing", unwind=unwind)
    assert under(tracer.exact_exit(process), "after") == 5
    assert process.output == sh(tracer.compile("processes.c"), "notices_nothing").stdout


def test_a_slow_last_flush_keeps_the_exit_snapshot(tracer):
    process = tracer.case("processes", "exits_slowly", leaks=1)
    directory = tracer.wait_for(process, "exit")
    time.sleep(1.5)
    process.finish()
    until(lambda: is_finished(directory))
    assert tracer.json("leaks", directory)["ending"] == "exited with status 0"


def test_main_may_end_before_its_threads(tracer):
    process = tracer.case("processes", "main_thread_exits").ready()
    assert tracer.snap(process)["memory"]["rss_bytes"] > 0
    assert under(tracer.exact_exit(process), "after") == 5


def test_mlockall_does_not_make_the_pool_resident(tracer):
    process = tracer.case("processes", "locks_memory").ready()
    assert status_kb(process.pid, "VmSize") < 16000
    assert under(tracer.exact_exit(process), "after") == 5


def test_no_collector_outlives_its_last_process(tracer):
    process = tracer.start("bash", "-c", "(echo ready; read) <&0 & echo ready; read; kill -9 $!; wait").ready().ready()
    pids = [process.pid, *children_of(process.pid)]
    collectors = [until(lambda: tracer.listed(pid))["collector_pid"] for pid in pids]
    assert len(set(collectors)) == 2
    os.killpg(process.pid, signal.SIGKILL)
    until(lambda: not any(map(is_alive, collectors)))
