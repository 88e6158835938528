"""Forks with other people's handlers, signals and threads in the middle of them."""

import signal
import time

import pytest
from harness import children_of, is_alive, stopped, under, until

pytestmark = pytest.mark.plain


def with_library(tracer, case, **settings):
    return tracer.start(tracer.compile("forks.c", *tracer.linked_with("forks.c", "-DLIBRARY")), case, **settings)


def test_earlier_handlers_may_allocate_set_errno_and_change_the_signal_mask(tracer):
    process = with_library(tracer, "among_handlers", children="all")
    assert under(tracer.exact_exit(process), "start") == 555
    assert [[report["exact"], *(under(report, name) for name in ("start", "in_child_handler", "before", "during"))]
            for report in tracer.descendants(process, least=10)] == [[True, 0, 777, 10, 20]] * 10


def test_threads_can_be_stopped_by_signal_in_mid_fork(tracer):
    assert tracer.snapshot(tracer.case("forks", "while_the_world_stops").finish())["lost_events"] == 0


def test_a_signal_handler_may_fork_inside_a_fork(tracer):
    process = with_library(tracer, "inside_a_fork", children="all")
    assert under(tracer.exact_exit(process), "during") == 30
    assert [(under(report, "before"), under(report, "during")) for report in tracer.descendants(process)] == [(10, 20)]


def test_a_raw_clone_from_a_thread_does_not_crash(tracer):
    assert under(tracer.exact_exit(tracer.case("forks", "raw_clone_from_a_thread")), "before") == 15


def test_a_child_admits_what_its_parent_lost(tracer):
    process = tracer.case("forks", "after_lost_events", children="all", MALLOC_ARENA_MAX=1).finish()
    (child,) = tracer.descendants(process)
    assert not child["exact"] and child["lost_events"] == tracer.snapshot(process)["lost_events"] > 0


def test_forks_never_run_far_ahead_of_the_collector_and_never_keep_it_from_answering(tracer):
    process = tracer.case("forks", "without_pause").ready()

    def forks():
        count = int(process.go().stdout.readline())
        process.ready()
        return count

    collector = tracer.listed(process)["collector_pid"]
    with stopped(collector):
        start = forks()
        time.sleep(0.5)
        ahead = forks() - start
    assert ahead <= 128 + 8
    until(lambda: forks() > start + 500)
    report = tracer.snap(process)
    assert report["exact"] and under(report, "before") == 10


def test_a_librarys_handler_may_wait_for_a_thread_that_allocates(tracer):
    process = with_library(tracer, "behind_a_librarys_lock", children="all")
    tracer.exact_exit(process)
    assert [(child["exact"], under(child, "before")) for child in tracer.descendants(process)] == [(True, 10)]


def test_a_handlers_fork_does_not_deadlock_with_another_threads(tracer):
    assert tracer.snapshot(tracer.case("forks", "in_a_handler_against_another_fork").finish())["lost_events"] == 0


def test_a_child_may_end_with_pthread_exit(tracer):
    process = tracer.case("forks", "child_ends_its_thread", children="all")
    assert under(tracer.exact_exit(process), "before") == 10
    assert [(under(report, "before"), under(report, "during")) for report in tracer.descendants(process)] == [(10, 20)]


def test_a_signal_at_a_newborn_child_takes_its_snapshot(tracer):
    tracer.case("forks", "and_signal_at_once").finish()
    assert len(list(tracer.folder.glob("mtrace.*/0001.massif"))) == 30


def test_a_collector_does_not_follow_a_child_into_its_exec(tracer):
    process = tracer.case("forks", "and_exec_untraced").finish()
    assert tracer.directories() == [tracer.directory(process)]


def test_the_count_of_lost_events_survives_1000_parents_that_leave_at_once(tracer):
    first = tracer.case("forks", "and_leave_at_once", MALLOC_ARENA_MAX=1).finish()
    report = tracer.json("print", until(lambda: list(tracer.folder.glob("mtrace.*/0001.massif")))[0])
    assert report["lost_events"] == tracer.snapshot(first)["lost_events"] > 0


def test_no_collector_waits_long_for_the_child_of_a_killed_fork(tracer):
    process = with_library(tracer, "killed_in_the_middle").ready()
    collector = tracer.listed(process)["collector_pid"]  # it outlives those that it forks
    assert tracer.snapshot(process.finish(-signal.SIGKILL))["exact"]
    until(lambda: not is_alive(collector), seconds=15)


def test_no_collector_waits_for_a_child_that_was_killed_at_birth(tracer):
    process = tracer.case("confined", "children_die_at_birth").ready()
    assert under(tracer.snap(process), "after") == 5
    assert not children_of(tracer.listed(process)["collector_pid"])
    tracer.exact_exit(process)
