"""Preload, signal, snapshots and diff, to the byte."""

import re
import signal
import time

import pytest
from harness import FIXTURES, PLAIN_BUILD, PYTHON, ROOT, WORKLOADS, check_massif, line_of, live, sh, under


@pytest.fixture
def known(tracer):
    return tracer.directory(tracer.case("calls", "known_sizes").finish())


@pytest.mark.parametrize("unwind", ["fast", "libunwind", "verify"])
def test_known_sizes_diff_to_the_exact_byte_and_block(tracer, unwind):
    diff = tracer.json("diff", tracer.directory(tracer.case("calls", "known_sizes", unwind=unwind).finish()))
    assert diff["totals"] | {
        "live_bytes": 6707, "live_blocks": 4, "allocated_bytes": 7127, "allocated_blocks": 12,
        "freed_bytes": 420, "freed_blocks": 8, "temporary_blocks": 5,
    } == diff["totals"]
    assert (live(diff, "after"), live(diff, "before"), live(diff, "during")) == ((7007, 7), (-300, -3), (0, 0))
    assert diff["stacks"][0]["frames"][0]["function"] == "after"


def test_the_peak_is_exact_by_stack(tracer, known):
    peak = tracer.json("print", known, "peak")
    assert [under(peak, name) for name in ("before", "during", "after")] == [700, 1000000, 7007]


def test_the_real_reader_takes_every_massif_file(known):
    files = {path.stem: check_massif(path) for path in known.glob("*.massif")}
    assert files.keys() == {"0001", "0002", "exit", "peak", "timeline"}
    assert [point["bytes"] for point in files["timeline"] if point["tree"] == "peak"] == [1007707]
    assert files["timeline"][-1]["bytes"] == files["exit"][0]["bytes"] == 7708
    assert re.search(r"\n n1: 7007 0x[0-9A-F]+: after \(cases.h:\d+\)\n", (known / "0002.massif").read_text())


def test_the_timeline_stays_bounded(tracer):
    script = "import time\nfor i in range(1500): bytearray(1000); time.sleep(0.002)"
    assert 100 < len(check_massif(tracer.directory(tracer.start(PYTHON, "-c", script).finish()) / "timeline.massif")) <= 258


def test_the_timeline_of_an_idle_program_shows_the_stacks_of_that_time(tracer):
    process = tracer.case("calls", "trades_a_block_for_an_equal_one")
    for _ in range(2):
        process.ready()
        for _ in range(26):  # each request wakes the collector; one point in eight has a tree
            time.sleep(0.01)
            tracer.listed(process)
        process.go()
    timeline = (tracer.directory(process.finish()) / "timeline.massif").read_text()
    assert re.fullmatch("(before){3,}(during){3,}", "".join(re.findall(r"\n n\d+: 1000 0x\w+: (\w+)", timeline)))


def test_text_leads_with_the_total_and_says_what_it_left_out(tracer, known):
    lines = tracer.mtracer("diff", known, "--top", "1").stdout.splitlines()
    assert lines[0].startswith("live heap +6.7 kB (+4 blocks), RSS ")
    assert re.fullmatch(r" +\+7.0 kB +\+7  after \(cases.h:\d+\) < known_sizes < main", lines[2])
    assert lines[3].startswith("not shown: -300 B (-3 blocks) in 1 ")


def test_snapshots_can_be_named_in_every_way(tracer, known):
    forms = [(known,), (known, 1, 2), (known / "0001.massif", known / "0002.snap"), (known, 1, known / "0002")]
    assert {tracer.json("diff", *form)["totals"]["live_blocks"] for form in forms} == {4}
    assert tracer.json("print", known)["name"] == "exit"
    listing = tracer.json("list", known)
    assert [(row["name"], row["peak"]) for row in listing["snapshots"]] == [
        ("0001", False), ("0002", False), ("peak", True), ("exit", False)]
    assert "█" in tracer.mtracer("list", known).stdout


def test_a_massif_file_alone_works_and_says_what_is_missing(tracer, known):
    for snap in known.glob("*.snap"):
        snap.unlink()
    diff = tracer.json("diff", known)
    assert diff["totals"] == {"live_bytes": 6707} and "block counts" in diff["notes"][0]


def test_missing_cut_and_foreign_files_are_clear_errors(tracer, known):
    (known / "0002.snap").write_bytes((known / "0002.snap").read_bytes()[:200])
    for source, cause in [("nowhere", "No such file"), (known / "0002.snap", "cut short at byte 200"),
                          (known / "0002.massif", "cut short"), ("/bin/sh", "not an mtrace snapshot"),
                          ("/dev/null", "empty"), (ROOT / "include", "holds no snapshots")]:
        result = tracer.mtracer("print", source, status=2)
        assert cause in result.stderr and str(source).removesuffix(".massif") in result.stderr and not result.stdout
    assert "0002.snap" in tracer.mtracer("diff", known, status=2).stderr
    assert "it has 0001" in tracer.mtracer("print", known, 9, status=2).stderr
    assert tracer.json("print", known, 1)["totals"]["live_bytes"] == 1000


def test_a_snapshot_of_format_1_still_opens(tracer):
    report = tracer.json("print", FIXTURES / "format-1.snap")
    assert live(report, "after") == (7007, 7) and report["totals"]["temporary_blocks"] == 5


def test_a_snapshot_from_aarch64_opens(tracer):
    snapshot = FIXTURES / "format-1-aarch64.snap"
    assert live(tracer.json("print", snapshot), "open_session") == (240000, 5000)
    assert "server.sessions (service.c:16) keeps 5,000" in tracer.mtracer("why", snapshot).stdout


def test_threads_that_trade_blocks_end_exact_on_100_runs_of_100(tracer):
    for seed in range(100):
        tunables = "glibc.malloc.tcache_count=0:glibc.malloc.arena_max=1" if seed % 2 else ""
        process = tracer.case("calls", "trading_threads", seed, GLIBC_TUNABLES=tunables)
        report = tracer.exact_exit(process)
        figures = ("live_bytes", "live_blocks", "allocated_bytes", "allocated_blocks")
        assert [under(report, "trader", figure) for figure in figures] == list(map(int, process.output.split()))
        assert report["unknown_frees"] == 0


def test_blocks_that_never_overlap_do_not_add_up_in_the_peak(tracer):
    process = tracer.case("calls", "never_two_at_once").finish()
    assert live(tracer.snapshot(process, "peak"), "during") == (30000, 1)


SMALL_SQL = (WORKLOADS / "index.sql").read_text().replace("300000", "5000")
SMALL_LUA = (WORKLOADS / "trees.lua").read_text().replace("16", "10").replace("13", "8")


@pytest.mark.parametrize("command", [("sqlite3", ":memory:", SMALL_SQL), ("lua5.4", "-e", SMALL_LUA)], ids=["sqlite", "lua"])
def test_count_and_peak_agree_with_valgrind(tracer, command):
    report = tracer.exact_exit(tracer.start(*command))
    memcheck = sh("valgrind", "--run-libc-freeres=no", *command).stderr.replace(",", "")
    assert report["totals"]["allocated_blocks"] == int(re.search(r"(\d+) allocs", memcheck)[1])
    assert report["totals"]["live_bytes"] == int(re.search(r"in use at exit: (\d+)", memcheck)[1])
    out = tracer.folder / "massif.out"
    sh("valgrind", "--tool=massif", "--peak-inaccuracy=0", "--heap-admin=0", f"--massif-out-file={out}", *command)
    assert report["peak_bytes"] == int(re.search(r"mem_heap_B=(\d+)\n.*\n.*\nheap_tree=peak", out.read_text())[1])


@pytest.mark.parametrize("command", [
    (PYTHON, WORKLOADS / "records.py"),
    ("sqlite3", ":memory:", "-init", WORKLOADS / "index.sql", ".quit"),
    ("perl", WORKLOADS / "words.pl"),
    ("lua5.4", WORKLOADS / "trees.lua"),
    ("clang++", "-fintegrated-cc1", "-fsyntax-only", "-std=c++17", WORKLOADS / "unit.cc"),
], ids=["python", "sqlite", "perl", "lua", "clang"])
def test_the_fast_unwinder_agrees_with_libunwind(tracer, command):
    process = tracer.start(*command, unwind="verify", PYTHONMALLOC="malloc").finish()
    report = tracer.json("print", tracer.wait_for(process, "exit"), "--focus", "no_such_function")
    assert report["unwind_disagreements"] == 0
    assert report["verified_stacks"] >= report["totals"]["allocated_blocks"] > 100000  # mappings have stacks too


def test_the_shim_exports_only_hooks_and_needs_only_glibc():
    def exports(path):
        return {line.split()[-1].split("@")[0] for line in sh("nm", "-D", "--defined-only", path).stdout.splitlines()}

    shim = PLAIN_BUILD / "libmtrace.so"
    libraries = [sh("gcc", f"-print-file-name={name}").stdout.strip() for name in ("libc.so.6", "libstdc++.so", "libjemalloc.so")]
    assert {name for name in exports(shim) - set().union(*map(exports, libraries)) if not name.startswith("mtrace_")} == {"__gmon_start__"}
    assert re.findall(r"NEEDED +(\S+)", sh("objdump", "-p", shim).stdout) == ["libdl.so.2", "libpthread.so.0", "libc.so.6"]


def test_run_keeps_the_status_and_ends_with_the_next_command(tracer):
    program = tracer.compile("processes.c")
    result = tracer.mtracer("run", "--dir", "a b", program, "ends", "exit", status=4)
    assert result.stdout == "" and result.stderr.startswith("live heap 777 B")
    assert re.search(r"next: mtracer print 'a b/mtrace.processes.\d+' peak", result.stderr)
    assert "777 B" in tracer.mtracer("run", program, "ends", 9, status=128 + signal.SIGKILL).stderr
    assert tracer.mtracer("run", "--quiet", "true").stderr == ""
    assert "--depth" in tracer.mtracer("run", "--depth", "x", "true", status=125).stderr
    assert "not on PATH" in tracer.mtracer("run", "no-such-program", status=125).stderr


def test_a_bad_setting_is_named_and_the_program_runs_untraced(tracer):
    process = tracer.start("echo", "hello", depth="deep").finish()
    assert process.output == "hello\n" and "MTRACE_DEPTH=deep" in process.errors and not tracer.directories()


def test_every_help_starts_with_examples(tracer):
    overview = tracer.mtracer("--help").stdout
    commands = re.findall(r"^  (\w+)  +[A-Z]", overview, re.M)
    assert overview.startswith("Examples:") and {"run", "list", "print", "diff"} <= set(commands)
    for command in commands:
        assert tracer.mtracer(command, "--help").stdout.startswith(f"Examples:\n  mtracer {command}")
    assert "no option --nope" in tracer.mtracer("print", "--nope", status=2).stderr


def test_the_demo_names_the_leaking_line(tracer):
    output = sh(ROOT / "examples/demo", env=tracer.environment(), timeout=900).stdout
    first_row = output.split("where\n")[1].splitlines()[0]
    assert f"(service.c:{line_of(ROOT / 'examples/service.c', 'the leak')})" in first_row
