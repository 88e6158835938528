"""The reachability scan."""

import os
import signal
import subprocess
from pathlib import Path

import pytest
from harness import PROGRAMS, PYTHON, functions, is_finished, memcheck, needs_root, sh, under, until
from servers import Redis


def lost(report, function, kind="unreachable"):
    return under(report, function, f"{kind}_bytes"), under(report, function, f"{kind}_blocks")


@pytest.mark.parametrize("flags", [(), ("-ljemalloc",), ("-ltcmalloc_minimal",), ("-lmimalloc",)], ids=str)
def test_only_what_nothing_points_to_is_lost(tracer, flags):
    process = tracer.start(tracer.compile("leaks.c", *flags), "kinds").ready()
    report = tracer.json("leaks", process.pid)
    assert lost(report, "lost") == (1192, 5) and lost(report, "lost_too", "indirectly_lost") == (300200, 2)
    assert lost(report, "lost", "directly_lost") == (1152, 4)
    # tcmalloc drops its default MallocExtension when it registers another.
    assert {functions(stack)[0] for stack in report["stacks"]} - {"MallocExtension::Register"} == {"lost", "lost_too"}
    assert tracer.json("leaks", tracer.directory(process), 1)["totals"] == report["totals"]
    process.go().finish()


def test_data_that_looks_like_an_arenas_heap_is_still_a_root(tracer):
    result = tracer.mtracer("run", "--leaks", "--fail-over", 0, tracer.compile("heap_lookalike.c"))
    assert "every block can be reached" in result.stderr


def test_the_arguments_of_ended_threads_are_lost_at_exit(tracer):
    process = tracer.case("leaks", "thread_arguments", leaks=1).finish()
    report = tracer.json("leaks", tracer.directory(process))
    assert lost(report, "during") == (4000, 4) and report["totals"]["unreachable_bytes"] == 4000


@pytest.mark.plain
def test_the_argument_of_a_thread_that_a_fork_left_behind_is_not_lost(tracer):
    process = tracer.case("leaks", "forks_beside_a_thread", leaks=1, children="all").finish()
    [child] = tracer.descendants(process)
    assert under(child, "during") == 1000 and child["totals"]["unreachable_bytes"] == 0


def test_the_scan_at_exit_works_after_main_has_called_pthread_exit(tracer):
    result = tracer.mtracer("run", "--leaks", "--fail-over", 0, tracer.compile("processes.c"), "main_thread_exits", input="\n", status=1)
    assert "unreachable 5 B (1 block)" in result.stderr


def test_gates_and_suppressions(tracer):
    program = tracer.compile("leaks.c")
    (tracer.folder / "known").write_text("leak:lose_some\nleak:lose_and_end\n")
    process = tracer.start(program, "kinds").ready()
    text = tracer.mtracer("leaks", process.pid, "--fail-over", "1K", status=1).stdout
    assert text.startswith("unreachable 301.4 kB (7 blocks)") and "indirectly lost 300.2 kB (3 blocks)" in text
    assert "suppressed" in tracer.mtracer("leaks", process.pid, "--fail-over", 0, "--suppressions", "known").stdout
    run = ("run", "--leaks", "--fail-over", 0)
    assert "unreachable 301.4 kB (7 blocks)" in tracer.mtracer(*run, program, "kinds", input="\n", status=1).stderr
    tracer.mtracer(*run, "--suppressions", "known", program, "kinds", input="\n")
    assert "no scan" in tracer.mtracer(*run, PYTHON, "-c", "import os; os._exit(0)", status=125).stderr


def test_a_warming_service_agrees_with_memcheck(tracer):
    program = tracer.compile("warming.cc")
    process = tracer.start(program, leaks=1).ready()
    expected = memcheck(program)
    for report in (tracer.json("leaks", process.pid), tracer.json("leaks", tracer.directory(process.go().finish()), "exit")):
        totals = report["totals"]
        assert (totals["directly_lost_bytes"], totals["directly_lost_blocks"]) == expected["definitely"] == (400 * 32, 400)
        assert (totals["indirectly_lost_bytes"], totals["indirectly_lost_blocks"]) == expected["indirectly"]
        assert all("open_session" in str(stack["frames"]) for stack in report["stacks"])


@pytest.mark.parametrize("compiler", ["gcc", "clang", "g++", "clang++"])
@pytest.mark.parametrize("level", ["-O0", "-O2"])
def test_the_scan_at_exit_finds_what_memcheck_finds(tracer, compiler, level):
    program = tracer.folder / "app"
    sh(compiler, level, "-gdwarf-4", "-x", "c++" if "+" in compiler else "c", PROGRAMS / "small_leaks.cc", "-o", program)
    for arguments in [(what, *how) for what in ("print", "lose", "own") for how in ((), ("exit",))]:
        totals = tracer.json("leaks", tracer.directory(tracer.start(program, *arguments, leaks=1).finish()))["totals"]
        judged = memcheck(program, *arguments)
        assert [totals[f"{kind}_lost_bytes"] for kind in ("directly", "indirectly")] == [judged[kind][0] for kind in ("definitely", "indirectly")], arguments
        assert bool(totals["unreachable_bytes"]) == (arguments != ("own", "exit"))


@pytest.mark.parametrize("arguments", [(), ("no_guards",)], ids=str)
def test_threads_stacks_are_known_with_or_without_guards(tracer, arguments):
    process = tracer.case("leaks", "thread_stacks", *arguments).ready()
    report = tracer.json("leaks", process.pid)
    assert lost(report, "lose_and_stay") == (8000, 8) and lost(report, "reachable") == (0, 0) and report["memory"]["stack_bytes"] > 4 << 20


def test_shared_memory_is_scanned_where_it_is_not_resident(tracer):
    small, large = (tracer.json("leaks", tracer.directory(tracer.case("leaks", "shared_page", size, leaks=1).finish())) for size in (8192, 1 << 30))
    assert small["totals"]["unreachable_bytes"] == 0 and "notes" not in small
    assert "only the resident pages were scanned" in large["notes"][0] and large["memory"]["rss_bytes"] < 100e6


def test_a_scan_inside_realloc_keeps_what_the_moving_block_points_to(tracer):
    process = tracer.start(tracer.compile("leaks.c", *tracer.linked_with("stalling_realloc.c")), "moves_once")
    for _ in ("before the move", "after it"):
        assert tracer.json("leaks", process.ready().pid)["totals"]["unreachable_blocks"] == 0
        process.go()
    process.finish()


def test_blocks_in_mid_realloc_are_never_reported(tracer):
    process = tracer.case("leaks", "moving").ready()
    assert [tracer.json("leaks", process.pid)["totals"]["unreachable_blocks"] for _ in range(40)] == [0] * 40
    process.go().finish()


@pytest.mark.plain
def test_redis_and_python_lose_no_more_than_memcheck_says(tracer):
    redis = Redis(tracer)
    redis.load(20000)
    report = tracer.json("leaks", redis.process.pid)
    assert report["totals"]["live_blocks"] > 40000 and report["totals"]["unreachable_blocks"] == 0
    redis.stop()
    script = "import json, os, sys; kept = [json.dumps([n]) for n in range(2000)]; print('ready', flush=True); input(); os._exit(0)"
    python = tracer.start(PYTHON, "-c", script, PYTHONMALLOC="malloc").ready()
    expected = memcheck(PYTHON, "-c", script, env=os.environ | {"PYTHONMALLOC": "malloc"})
    assert tracer.json("leaks", python.pid)["totals"]["unreachable_bytes"] <= expected["definitely"][0] + expected["indirectly"][0]


@pytest.mark.plain
@pytest.mark.parametrize("victim", ["collector", "mtracer"])
def test_the_program_goes_on_if_the_scan_is_killed(tracer, victim):
    process = tracer.case("leaks", "large").ready()
    collector = tracer.listed(process)["collector_pid"]
    with subprocess.Popen([tracer.build / "mtracer", "leaks", str(process.pid)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as scan:
        until(lambda: "tracing stop" in Path(f"/proc/{process.pid}/status").read_text())
        os.kill(collector if victim == "collector" else scan.pid, signal.SIGKILL)
    process.go().ready().go().finish()


def test_a_scan_that_would_be_unsound_says_why(tracer):
    process = tracer.case("unseen", "second_libc", tracer.compile("plugin.c", "-shared", "-fPIC", name="plugin.so"), "wait").ready()
    assert "dlmopen loaded a second libc" in tracer.mtracer("leaks", process.pid, status=2).stderr
    tracer.snap(process)
    assert "holds no scan" in tracer.mtracer("leaks", tracer.directory(process), status=2).stderr


@needs_root
def test_an_ordinary_user_scans_their_own_program(public_tracer):
    tracer = public_tracer
    process = tracer.start(tracer.compile("leaks.c"), "kinds", preexec_fn=lambda: os.setuid(65534)).ready()
    assert "(7 blocks)" in tracer.mtracer("leaks", process.pid, user=65534).stdout


def test_the_gate_sees_through_wrappers_and_never_passes_unmeasured(tracer):
    program = tracer.compile("leaks.c")
    gate = ("run", "--leaks", "--fail-over", 0)
    for wrapper in (["timeout", 60], ["sh", "-c", '"$@"; true', "sh"]):
        assert "unreachable 301.4 kB" in tracer.mtracer(*gate, *wrapper, program, "kinds", input="\n", status=1).stderr
    # The directories of those runs lie beside this one's, and are not its own.
    tracer.mtracer(*gate, "--only", "leaks", "--ignore", "lose_", "timeout", 60, program, "kinds", input="\n")
    assert "matched --only" in tracer.mtracer(*gate, "--only", "typo", program, "kinds", input="\n", status=125).stderr
    assert "name the program with --only" in tracer.mtracer(*gate, "sh", "-c", "/bin/true; :", status=125).stderr


def test_frees_at_the_very_end_cost_neither_the_scan_nor_a_second_exit(tracer):
    (tracer.folder / "many.c").write_text("#include <stdlib.h>\nstatic void nothing(void) {}\n"
                                          "__attribute__((constructor)) static void start(void) { for (int i = 0; i < 200; i++) atexit(nothing); }\n")
    (tracer.folder / "wide.c").write_text('#include <wchar.h>\nint main(void) { wprintf(L"x"); }\n')
    library = tracer.compile(tracer.folder / "many.c", "-shared", "-fPIC", name="libmany.so")
    process = tracer.start(tracer.compile("calls.c", "-Wl,--no-as-needed", library), "known_sizes").finish()
    until(lambda: is_finished(tracer.directory(process)))
    assert (tracer.directory(process) / "log").read_text().count("exit.massif") == 1
    assert "every block can be reached" in tracer.mtracer("run", "--leaks", tracer.compile(tracer.folder / "wide.c")).stderr
