"""Programs on musl. The awkward programs of the other files run here again, wherever they work on musl untraced."""

import os

import pytest
from harness import PLAIN_BUILD, ROOT, SANITIZED_BUILD, Tracer, functions, live, sh
from test_attach import test_a_preloaded_program_can_be_detached_and_attached, test_a_program_whose_threads_all_wait  # noqa: F401
from test_calls import test_a_five_gibibyte_block, test_the_shims_own_lookups_leave_no_error_and_no_block  # noqa: F401
from test_forks import (  # noqa: F401
    test_a_child_admits_what_its_parent_lost, test_a_child_may_end_with_pthread_exit, test_a_collector_does_not_follow_a_child_into_its_exec,
    test_a_librarys_handler_may_wait_for_a_thread_that_allocates, test_a_raw_clone_from_a_thread_does_not_crash,
    test_a_signal_at_a_newborn_child_takes_its_snapshot)
from test_handlers import (  # noqa: F401
    test_a_handler_that_allocates_inside_a_hook_is_recorded, test_recording_goes_on_after_a_handler_jumps_out_of_the_allocator)
from test_inspect import core_of
from test_processes import (  # noqa: F401
    test_a_daemon_that_drops_everything, test_every_ending_leaves_an_exact_exit_snapshot, test_exit_while_other_threads_allocate,
    test_main_may_end_before_its_threads, test_the_program_outlives_a_killed_collector_and_the_loss_is_stated,
    test_the_program_sees_no_child_descriptor_or_thread)
from test_stacks import (  # noqa: F401
    test_2000_threads_at_once_on_16_kib_stacks, test_a_program_keeps_its_own_dispositions, test_deep_recursion_is_cut_and_marked)

MACHINE = os.uname().machine


def musl_tracer(request, tmp_path, compile_program):
    if {"libunwind", "verify"} & {str(value) for value in getattr(getattr(request.node, "callspec", None), "params", {}).values()}:
        pytest.skip("Debian has no libunwind for musl")

    def compile_for_musl(source, *flags, compiler=None, name=None):
        kernel_headers = ("-idirafter", "/usr/include", "-idirafter", f"/usr/include/{MACHINE}-linux-gnu")
        return compile_program(source, *flags, "-fno-ipa-icf", *kernel_headers, compiler="musl-gcc", name=name)

    tracer = Tracer(PLAIN_BUILD, tmp_path, compile_for_musl)
    tracer.shim = PLAIN_BUILD / "libmtrace-musl.so"
    yield tracer
    tracer.close()


@pytest.fixture
def tracer(request, tmp_path, compile_program):
    yield from musl_tracer(request, tmp_path, compile_program)


def named(stack):
    return [name for name in functions(stack) if name]


def test_run_follows_stacks_through_libc_and_gates_on_leaks(tracer):
    tracer.mtracer("run", "--leaks", "--dir", "heap", tracer.compile("through_libc.c"), input="", status=3)
    report = tracer.json("print", "heap")
    assert report["exact"] and report["exit_status"] == 3 and not any("truncated" in stack for stack in report["stacks"])
    paths = {stack["live_bytes"]: named(stack) for stack in report["stacks"]}
    assert paths[6][-2:] == ["asprintf", "in_thread"] and paths[19] == ["strdup", "lose", "main"] and paths[1 << 20] == ["main"]
    assert paths[55][0] == "compare" and paths[55][-1] == "main"
    assert (report["totals"]["unreachable_bytes"], report["totals"]["unreachable_blocks"]) == (19, 1)


def test_the_wrong_shim_names_the_right_one(tracer):
    on_musl = tracer.start(tracer.compile("through_libc.c"), LD_PRELOAD=PLAIN_BUILD / "libmtrace.so").finish(3)
    on_glibc = tracer.start("sh", "-c", "echo whole").finish()
    assert "preload libmtrace-musl.so" in on_musl.errors and "preload libmtrace.so" in on_glibc.errors
    assert (on_musl.output, on_glibc.output) == ("ready\n", "whole\n") and not tracer.directories()


def blocks_under(report, root):
    return sum(row["live_blocks"] for row in report["holders"] if row["root"]["name"] == root)


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_an_untraced_heap_and_its_core_are_read(tracer, flags):
    process = tracer.start(tracer.compile("through_libc.c", *flags), LD_PRELOAD="").ready()
    tracer.build = SANITIZED_BUILD
    for source in (process.pid, *([core_of(tracer, process)] if MACHINE == "x86_64" else [])):
        report = tracer.json("inspect", source)
        assert report["exact"] and report["memory"]["allocator"] == "musl" and report["totals"]["unreachable_blocks"] == 1
        assert [blocks_under(report, root) for root in ("kept", "of_libc", "large")] == [1000, 3, 1]


@pytest.mark.parametrize("flags", [(), ("-static",)], ids=["dynamic", "static"])
def test_the_variables_of_a_thread_that_waits_in_libc_are_named(tracer, flags):
    process = tracer.start(tracer.compile("through_libc.c", *flags), LD_PRELOAD="").ready()
    text = tracer.mtracer("holders", process.pid, "--threshold", 0, env={"COLUMNS": 200}).stdout
    assert "of_main (local in thread through_libc: main)" in text
    assert flags or "of_thread (thread-local" in text


def test_the_walk_finds_the_blocks_of_the_live_table(tracer):
    process = tracer.start(tracer.compile("through_libc.c")).ready()
    recorded = tracer.json("holders", process.pid)
    tracer.mtracer("pause", process.pid)  # from now on a scan takes its blocks from the allocator
    walked = tracer.json("holders", process.pid)
    assert walked["exact"] and not any("left out" in note for note in walked["notes"])
    assert blocks_under(walked, "kept") == 1000 and walked["totals"]["live_bytes"] - walked["unrecorded_bytes"] == recorded["totals"]["live_bytes"]


def test_attach_and_detach(tracer):
    process = tracer.start(tracer.compile("through_libc.c"), LD_PRELOAD="").ready()
    tracer.mtracer("attach", process.pid)
    assert live(tracer.snap(process.go().ready()), "main") == (300, 1)
    assert blocks_under(tracer.json("holders", process.pid), "kept") == 1000
    tracer.mtracer("detach", process.pid)
    holders = tracer.mtracer("holders", process.pid, "--full").stdout
    assert "kept" in holders and "libmtrace-musl.so+0x" not in holders and "modules.map" not in holders
    assert process.go().finish(3).errors == ""


def test_frames_that_are_sized_from_code_agree_with_glibcs_tables(compile_program):
    sources = [ROOT / "preload/unwind/cfi.c", ROOT / "lib/epilogues/search.c", *(ROOT / "lib/epilogues").glob(f"*_{MACHINE}.c")]
    agree, differ, never_return, not_known = map(int, sh(compile_program("epilogues.c", "-I", ROOT, "-I", ROOT / "lib", *sources)).stdout.split())
    # Those that differ follow a call that never returns, into another function's code.
    assert agree > 8000 and differ < agree / 200 and not_known < agree / 50 and never_return < agree / 4
