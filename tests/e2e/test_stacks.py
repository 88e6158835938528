"""Threads, signals and unusual stacks."""

import os
import signal

import pytest
from harness import check_massif, functions, live, status_kb, under, until


@pytest.mark.plain
def test_100000_short_threads_leave_tracer_memory_flat(tracer):
    process = tracer.case("stacks", "short_threads")
    sizes = []
    for _ in range(2):
        tracer.snap(process.ready())
        sizes.append((status_kb(process.pid, "VmSize"), status_kb(tracer.listed(process)["collector_pid"], "RssAnon")))
        process.go()
    report = tracer.exact_exit(process)
    assert (live(report, "after"), live(report, "before"), live(report, "during")) == ((100000, 100000), (0, 0), (0, 0))
    # The 95,000 blocks that stay live take 3 MB in the program, and their entries 1 MB here.
    assert sizes[1][0] - sizes[0][0] < 2000 and sizes[1][1] - sizes[0][1] < 3000


def test_2000_threads_at_once_on_16_kib_stacks(tracer):
    assert live(tracer.exact_exit(tracer.case("stacks", "many_small_threads")), "during") == (20000, 2000)


def test_coroutine_stacks_that_are_unmapped_later(tracer):
    report = tracer.exact_exit(tracer.case("stacks", "coroutines"))
    assert live(report, "coroutine") == (550, 50) and live(report, "coroutines") == (50, 50)


@pytest.mark.parametrize("flags", [(), ("-O0",), ("-fno-omit-frame-pointer",)])
@pytest.mark.parametrize("unwind", ["fast", "verify"])
def test_longjmp_alloca_realignment_and_cancellation(tracer, flags, unwind):
    report = tracer.exact_exit(tracer.start(tracer.compile("stacks.c", *flags), "odd_frames", unwind=unwind))
    assert unwind == "fast" or report["unwind_disagreements"] == 0
    assert [under(report, name) for name in ("realigned", "with_alloca", "jump_out", "after")] == [1000, 2000, 1000, 5]
    assert all("main" in functions(stack) for stack in report["stacks"] if "during" in functions(stack))


@pytest.mark.parametrize("unwind", ["fast", "libunwind"])
@pytest.mark.parametrize("depth", [16, 128])
def test_deep_recursion_is_cut_and_marked(tracer, depth, unwind):
    process = tracer.case("stacks", "deep_recursion", depth=depth, unwind=unwind)
    deep, shallow = tracer.exact_exit(process)["stacks"]
    assert (len(deep["frames"]), deep["truncated"]) == (depth, "depth")
    assert "truncated" not in shallow and "main" in functions(shallow)
    assert "(cut at the depth limit)" in tracer.mtracer("print", tracer.directory(process)).stdout


def test_generated_code_ends_the_stack_with_a_mark(tracer):
    report = tracer.exact_exit(tracer.case("stacks", "generated_code"))
    (stack,) = (stack for stack in report["stacks"] if functions(stack)[0] == "during")
    # libgcc allocates in its first search, or from version 13 when the code is registered.
    assert any(under(report, name, "allocated_blocks") for name in ("_Unwind_Find_FDE", "__register_frame"))
    assert (stack["live_bytes"], functions(stack), stack["truncated"]) == (123, ["during", ""], "no unwind information")


@pytest.mark.plain
def test_a_program_keeps_its_own_dispositions(tracer):
    process = tracer.case("stacks", "own_handler").finish()
    directory = tracer.directories(f"stacks.{process.pid}")[0]
    assert [under(tracer.snapshot(directory, f"000{n}"), "before") for n in (1, 2, 3)] == [1, 2, 3]


@pytest.mark.parametrize("how", ["sigwait", "signalfd"])
def test_a_program_that_blocks_the_signal_gets_it_and_ps_says_what_to_do(tracer, how):
    process = tracer.case("stacks", "blocked_signal", how).ready()
    until(lambda: "mtracer snap" in tracer.listed(process).get("note", ""))
    os.kill(process.pid, signal.SIGUSR1)
    process.finish()


def test_a_snapshot_follows_the_last_of_200_signals(tracer):
    process = tracer.case("stacks", "busy").ready()
    assert "note" not in tracer.listed(process)
    for _ in range(199):
        os.kill(process.pid, signal.SIGUSR1)
    os.kill(process.go().ready().pid, signal.SIGUSR1)
    directory = tracer.wait_for(process, "0001")
    until(lambda: under(tracer.json("print", max(directory.glob("0*.massif"))), "after") == 999)
    tracer.exact_exit(process)
    check_massif(directory / "timeline.massif")


def test_a_program_that_signals_itself_does_not_fill_the_disk_and_its_owners_signal_is_kept(tracer):
    process = tracer.case("stacks", "signals_itself", keep=1).ready()
    os.kill(process.pid, signal.SIGUSR1)
    directory = tracer.wait_for(process.go().ready(), "0001")
    until(lambda: under(tracer.json("print", directory), "after") == 999)
    assert "MTRACE_SIGNAL=none" in str(tracer.snapshot(process.finish())["notes"])
    numbered = sorted(directory.glob("0*.snap"))
    assert len(numbered) < 150
    latest = [tracer.json("print", path) for path in numbered[-10:]]
    assert (5, 0) in [(under(snapshot, "before"), under(snapshot, "during")) for snapshot in latest]


def test_an_ignored_signal_stays_ignored_across_execveat(tracer):
    assert tracer.case("stacks", "ignores_across_execveat").finish().errors == ""


def test_another_signal_or_none_can_be_chosen(tracer):
    process = tracer.case("calls", "wait_then_allocate", signal="SIGUSR2").ready()
    process.send_signal(signal.SIGUSR2)
    assert tracer.snapshot(process, "0001")["trigger"] == "signal"
    process.finish()
    tracer.case("calls", "known_sizes", signal="none").finish(-signal.SIGUSR1)


def test_a_planted_return_address_ends_the_stack(tracer):
    assert under(tracer.exact_exit(tracer.case("stacks", "hand_made_coroutine")), "coroutine_body") == 10
