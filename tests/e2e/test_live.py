"""pause and resume, mtrace.h, and top."""

import re
import shlex

import pytest
from harness import ROOT, functions, live, on_terminal, sh, until


def test_a_pause_takes_no_stacks_but_counts_frees(tracer):
    process = tracer.case("live", "steps").ready()
    assert "is now paused" in tracer.mtracer("pause", process.pid).stdout and tracer.listed(process)["paused"]
    process.go().ready()
    tracer.mtracer("resume", process.pid)
    report = tracer.snap(process.go().ready())
    assert (report["totals"]["live_bytes"], report["totals"]["freed_bytes"], report["unknown_frees"]) == (3, 100, 1)
    assert not report["exact"] and re.search("paused from .* to ", report["warnings"][0])
    scan = tracer.mtracer("leaks", process.pid).stdout  # it takes any other blocks from the allocator
    assert scan.startswith("unreachable 0 B (0 blocks), live heap 3 B")


def test_starting_paused(tracer):
    process = tracer.case("live", "steps", paused=1).ready()
    assert tracer.snap(process)["totals"]["allocated_blocks"] == 0
    tracer.mtracer("resume", process.pid)
    assert tracer.snap(process.go().ready())["totals"]["live_bytes"] == 20


@pytest.mark.parametrize("flags", [(), ("-no-pie", "-fno-pic"), ("-O0", "-masm=intel")], ids=str)
def test_the_header_works_traced_and_does_nothing_untraced(tracer, flags):
    program = tracer.compile("live.c", *flags)
    assert sh(program, "api").stdout == "0 0 0 -1\n"
    process = tracer.start(program, "api").finish()
    assert process.output == "1 1 2 100\n"
    directory = tracer.directory(process)
    first, second = tracer.json("print", directory, "first"), tracer.json("print", directory, 2)
    assert first["exact"] and (first["totals"]["live_bytes"], second["totals"]["live_bytes"]) == (100, 103)
    named = {}
    for stack in (stack for stack in second["stacks"] if "heap" in stack):
        assert functions(stack)[0] == "from_pool" and stack["live_bytes"] == 0
        named[stack["heap"]] = named.get(stack["heap"], 0) + stack["named_heap_bytes"]
    assert named == {"gpu": 5600, "pool": 70}
    assert live(tracer.json("diff", directory, "--heap", "gpu"), "from_pool") == (5600, 2)
    assert "--heap gpu" in tracer.mtracer("diff", directory).stdout
    assert "no heap named" in tracer.mtracer("print", directory, "--heap", "gpuu", "--fail-over", 1, status=2).stderr


def test_the_header_is_strict_c_and_cxx():
    for compiler, language, standard in (("gcc", "c", "c89"), ("clang", "c", "c17"), ("g++", "c++", "c++98"), ("clang++", "c++", "c++20")):
        sh(compiler, "-x", language, f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror", "-fsyntax-only", "-I", ROOT / "include", "-",
           input="#include <mtrace.h>\nint main(void) { return mtrace_is_active(); }\n")


def test_the_examples(tracer):
    process = tracer.start(tracer.compile(ROOT / "examples/loop_trend.c")).finish()
    rows = tracer.json("trend", tracer.directory(process))["stacks"]
    assert [(functions(row)[0], row["verdict"]) for row in rows] == [("reply", "growing"), ("fill_cache", "levelled")]
    test = tracer.compile(ROOT / "examples/growth_test.cc")
    assert tracer.mtracer("run", "--quiet", test).stdout == "passed\n"
    assert "FAILED" in tracer.mtracer("run", "--quiet", test, "leaky", status=1).stdout


def test_top_prints_lines_when_not_on_a_terminal(tracer):
    process = tracer.case("live", "steps").ready()
    text = tracer.mtracer("top", process.pid, "--count", 2, "--interval", "10ms").stdout
    assert text.count("live heap 100 B") == 2 and "before (cases.h" in text and "\x1b" not in text
    assert not list(tracer.directory(process).glob("0*"))


@pytest.fixture
def tmux(tracer):
    def run(*arguments, **options):
        return sh("tmux", "-u", "-f", "/dev/null", "-S", "tmux.sock", *arguments, cwd=tracer.folder, **options).stdout

    run("new-session", "-d", "-x", 100, "-y", 24, "sh")
    yield run
    run("kill-server", check=False)


def test_top_goes_by_the_environment_on_a_terminal_with_no_size(tracer):
    process = tracer.case("live", "steps").ready()
    command = [tracer.build / "mtracer", "top", str(process.pid), "--count", "1"]
    text = on_terminal(command, tracer.environment(TERM="xterm", LINES=50, COLUMNS=132), columns=0, rows=0)
    assert "\x1b[1;50r" in text  # the scrolling region


def test_top_in_a_terminal(tracer, tmux):
    def press(*keys, expect):
        tmux("send-keys", *keys)
        return until(lambda: re.search(expect, tmux("capture-pane", "-p"), re.S))

    process = tracer.case("memory", "ages").ready()
    words = [str(tracer.build / "mtracer"), "top", str(process.pid), "--interval", "50ms"]
    command = f"LINES=24 COLUMNS=80 {shlex.join(words)}; echo status=$?"
    press(command, "Enter", expect=r"live heap 8.0 kB.*█.*heap.*RSS.*> +7.0 kB +1  before")
    press("c", expect=r"> +0 B +57  branch")
    process.go().ready()
    press("g", expect=r"> +7.0 kB +\+7.0 kB +1  after")
    press("m", expect=r"live heap 15.0 kB \(0 B\)")
    assert "before" not in press("/", "d", "u", "r", "Enter", expect=r"where *\n> +1.0 kB.*filter=dur")[0]
    press("Enter", expect=r"0  during \(cases.h:\d+\)\n +1  ages \(memory.c:\d+\)")
    press("Enter", "s", expect=r"saved mtrace.*0001.massif")
    for columns, rows in ((20, 3), (120, 40)):
        tmux("resize-window", "-x", columns, "-y", rows)
    press("Escape", expect=r"^([^\n]*\n){39}sort:")
    press("q", expect="status=0")
    press("clear; " + command, "Enter", expect="running")
    process.go().finish()
    press("l", expect="exited with status 0.*7.0 kB")
    press("q", expect="status=0")


def test_one_pause_gives_one_warning_and_labels_are_shown(tracer):
    process = tracer.case("calls", "wait_then_allocate").ready()
    for command in (["pause"], ["snap", "--label", "cold"], ["resume"], ["snap"], ["snap"]):
        tracer.mtracer(*command, process.pid)
    directory = tracer.directory(process)
    for view in (["diff", directory, 1, 2], ["trend", directory], ["list", directory]):
        assert re.findall(r"paused from \S+ \S+ (\w+)", tracer.mtracer(*view).stdout) == ["to"]
    assert '0001 "cold" to 0002' in tracer.mtracer("diff", directory, "cold", 2).stdout
    assert "0001 (cold)" in tracer.mtracer("print", directory, "cool", status=2).stderr
