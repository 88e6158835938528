"""What keeps the heap alive: `holders`, and the views by holder, type and size."""

import csv
import io
import os
import re
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from harness import (FIXTURES, PROGRAMS, WORKLOADS, check_massif, children_of, functions, is_alive, line_of, needs_root, sh,
                     skip_without, until)

pytestmark = pytest.mark.xdist_group("holders")  # so that each program is compiled once
PAYLOADS = 100 * 4096
BUILDS = {"gcc": ("g++",), "gcc -O0": ("g++", "-O0"), "clang": ("clang++",), "libc++": ("clang++", "-stdlib=libc++")}


def path_of(row):
    return " ".join([row["root"]["name"], *row["path"]])


def sums(rows):
    return sum(row["live_bytes"] for row in rows), sum(row["live_blocks"] for row in rows)


def totals(report):
    return report["totals"]["live_bytes"], report["totals"]["live_blocks"]


def holders(tracer, *arguments):
    report = tracer.json("holders", *arguments)
    assert sums(report["holders"]) == sums(report["stacks"]) == totals(report)
    return report


def scanned(tracer, program, *arguments, rounds=2):
    """The directory of a program that was scanned after each of its rounds."""
    process = tracer.start(program, *arguments).ready()
    for number in range(rounds):
        holders(tracer, (process.go().ready() if number else process).pid)
    return tracer.directory(process.finish())


def growth(tracer, *operands):
    report = tracer.json("diff", *operands, "--by", "holder")
    assert sums(report["holders"]) == totals(report)
    return report["holders"]


def jobs(tracer, build="gcc", *flags):
    return tracer.compile("holders.cc", *BUILDS[build][1:], *flags, compiler=BUILDS[build][0])


@pytest.mark.parametrize("build", BUILDS)
@pytest.mark.parametrize("mode, path", [
    ("vector", r"board \.watchers Job \.payload"),
    ("map", r"board \.by_id Job \.payload"),
    ("function", r"board \.callbacks .*Job \.payload"),
    ("cycle", r"Job\.lease -> Lease\.job -> Job Job \.payload"),
    ("weak", r"Job\.lease -> Lease\.job -> Job Job \.payload"),
])
def test_the_first_row_of_a_diff_is_the_container_that_grows(tracer, build, mode, path):
    first = growth(tracer, scanned(tracer, jobs(tracer, build), mode))[0]
    assert re.fullmatch(path, path_of(first)) and first["type"] == "char[]"
    assert first["cycle"] == (first["root"]["kind"] == "lost") == (mode in ("cycle", "weak"))
    assert abs(first["live_bytes"] - PAYLOADS) <= (2 * 4096 if first["cycle"] else 0)  # a stale word may hold one
    assert "make_job" in functions(first)
    if not first["cycle"]:
        assert first["root"]["line"] == line_of(PROGRAMS / "holders.cc", "} board;")


@pytest.mark.parametrize("mode, root", [("by_id", "holders::BY_ID"), ("by_user", "holders::BY_USER")])
@pytest.mark.parametrize("optimisation", ["0", "3"])
def test_a_rust_map_of_arc_is_named(tracer, mode, root, optimisation):
    sh("rustc", "-g", f"-Copt-level={optimisation}", PROGRAMS / "holders.rs", "-o", tracer.folder / "holders")
    first = growth(tracer, scanned(tracer, tracer.folder / "holders", mode))[0]
    assert (path_of(first), first["live_bytes"]) == (f"{root} holders::Session .buf", PAYLOADS)


def test_a_deque_is_one_step_too(tracer):
    first = growth(tracer, scanned(tracer, jobs(tracer), "deque"))[0]
    assert path_of(first) == "board .waiting Job .payload"
    assert abs(first["live_bytes"] - PAYLOADS) <= 4 * 4096  # the other deque's used slots still point to some


@pytest.mark.parametrize("build", ["gcc -O0", "clang"])
def test_an_owner_beats_a_global_that_only_points_and_a_strings_spare_bytes(tracer, build):
    first = growth(tracer, scanned(tracer, jobs(tracer, build), "local"))[0]
    assert (path_of(first), first["live_bytes"]) == ("thread holders: main owned Job .payload", PAYLOADS)
    assert first["also_held_by"] == ["lookup"]


def test_a_shared_block_is_counted_once_and_names_its_other_holder(tracer):
    first = growth(tracer, scanned(tracer, jobs(tracer), "shared"))[0]
    names = [first["root"]["name"], *first["also_held_by"]]
    assert first["live_bytes"] == PAYLOADS and "board" in names and any(name.endswith("audit") for name in names)


def test_a_vtable_gives_the_true_class_even_in_a_stripped_program(tracer):
    assert path_of(growth(tracer, scanned(tracer, jobs(tracer), "virtual"))[0]) == "board .shapes Polygon .name"
    rows = growth(tracer, scanned(tracer, jobs(tracer, "gcc", "-s"), "virtual"))
    assert re.fullmatch(r"holders\+0x[0-9a-f]+", rows[0]["root"]["name"]) and "Polygon" in rows[0]["path"]
    assert sums([row for row in rows if row.get("type") == "Polygon"])[1] == 100


def test_without_debug_information_it_gives_symbols_offsets_and_functions(tracer):
    process = tracer.start(tracer.compile("roots.c", "-g0")).ready()
    first = holders(tracer, process.pid)["holders"][0]
    assert path_of(first) == "store +0x10 make_list()" and "type" not in first


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_each_kind_of_root_is_named_and_lists_and_trees_are_one_step(tracer, compiler):
    process = tracer.start(tracer.compile("roots.c", compiler=compiler)).ready()
    rows = holders(tracer, process.pid)["holders"]

    def held(kind, path):
        return sums([row for row in rows if row["root"]["kind"] == kind and path_of(row) == path])

    assert held("global", "store .list link") == (100000 * 32, 100000)
    assert held("global", "store .tree entry") == (1023 * 24, 1023)
    assert held("global", "store .tree entry .text") == (1023 * 100, 1023)
    has_tls_types = os.uname().machine != "aarch64"  # where gcc does not say where such a variable is
    assert held("tls", "scratch" if has_tls_types else "scratch work()") == (5000, 1)
    assert held("stack", "thread worker: wait_with_request request") == (6000, 1)
    assert held("mapping", "mapped by fill_mapping() fill_mapping()") == (7000, 1)
    timers = [row for row in rows if row["root"]["name"] == "wheel"]
    assert sums(timers) == (50 * 48, 50)
    assert sorted(held("global", f"wheel .timers.{end} timer?")[1] for end in ("next", "previous")) in ([0, 50], [1, 49])
    ring = [row for row in rows if row["cycle"]]
    assert sums(ring) == (7 * 32, 7) and all(row["type"] == "link" and row["type_is_guess"] for row in ring)


def test_leaks_names_a_cycle_and_the_fields_that_close_it(tracer):
    directory = scanned(tracer, jobs(tracer), "cycle", rounds=1)
    assert "lost cycle Job.lease -> Lease.job -> Job" in tracer.mtracer("leaks", directory, "1").stdout
    report = tracer.json("leaks", directory, "1")
    assert sums(report["cycles"])[0] >= report["totals"]["unreachable_bytes"] > PAYLOADS * 0.9
    (tracer.folder / "known.supp").write_text("leak:make_job\n")
    assert "lost cycle" not in tracer.mtracer("leaks", directory, "1", "--suppressions", "known.supp").stdout


def test_a_growing_diff_and_an_empty_leaks_point_to_holders(tracer):
    process = tracer.start(jobs(tracer), "vector").ready()
    tracer.snap(process)
    tracer.snap(process.go().ready())
    directory = tracer.directory(process)
    assert f"`mtracer holders {process.pid}`" in tracer.mtracer("diff", directory).stdout
    assert "fewer than two snapshots with a scan" in tracer.mtracer("diff", directory, "--by", "holder", status=2).stderr
    assert "0001 holds no scan" in tracer.mtracer("holders", directory, "1", status=2).stderr
    assert "`mtracer holders`" in tracer.mtracer("leaks", process.pid).stdout
    tracer.mtracer("holders", process.go().ready().pid)
    assert "--by holder" in tracer.mtracer("diff", directory).stdout
    tracer.snap(process)
    assert tracer.json("diff", directory, "--by", "holder")["name"] == "0004"


def test_types_sizes_filters_gates_trends_and_exports_agree(tracer):
    directory = scanned(tracer, jobs(tracer), "vector", rounds=4)
    for by, name, key, value in (("type", "types", "type", "char[]"), ("size", "sizes", "up_to_bytes", 4096)):
        report = tracer.json("diff", directory, "--by", by)
        assert sums(report[name]) == totals(report)
        assert report[name][0][key] == value and abs(report[name][0]["live_bytes"] - PAYLOADS) <= 4096
    assert tracer.json("print", directory, "4")["stacks"] == tracer.json("print", directory, "--by", "holder")["stacks"]

    focused = tracer.json("holders", directory, "--focus", "make_job")["holders"]
    assert sums(focused)[1] == 403 * 3 and {row["root"]["name"] for row in focused} == {"board", "history"}
    gate = ("diff", directory, "--by", "holder", "--fail-over", "10K")
    tracer.mtracer(*gate, status=1)
    tracer.mtracer(*gate, "--ignore", "board.watchers")
    assert totals(tracer.json("holders", directory)) > sums(tracer.json("holders", directory, "--by", "type", "--focus", "watchers")["types"]) > (3 * PAYLOADS,)
    (tracer.folder / "known.supp").write_text("watchers\n")
    tracer.mtracer(*gate, "--suppressions", "known.supp")
    assert tracer.json("holders", directory, "--depth", "1")["holders"][0]["path"] == []

    first = tracer.json("trend", directory, "--by", "holder")["holders"][0]
    assert (first["verdict"], first["series"]) == ("growing", [PAYLOADS * n for n in (1, 2, 3, 4)])
    assert "board.watchers" in tracer.mtracer("trend", directory, "--by", "holder").stdout
    assert re.search(r"board.*\n.*\.watchers\n.*Job\n", tracer.mtracer("holders", directory, "--tree").stdout)

    def exported(form, *operands):
        return tracer.mtracer("export", "-f", form, "--by", "holder", directory, *operands).stdout

    assert re.search(rf"^board;\.watchers;Job;\.payload;char\[\] {PAYLOADS} {2 * PAYLOADS}$",
                     exported("folded", "1", "2"), re.M)
    whole = totals(tracer.json("holders", directory))[0]
    assert sum(int(row["live_bytes"]) for row in csv.DictReader(io.StringIO(exported("csv")))) == whole
    exported("massif", "-o", "held.massif")
    assert check_massif(tracer.folder / "held.massif")[-1]["bytes"] == whole
    assert ".watchers" in sh("dot", "-Tsvg", input=exported("dot")).stdout


def test_holders_are_matched_across_builds(tracer):
    before = scanned(tracer, jobs(tracer, "gcc -O0"), "vector", rounds=1)
    after = scanned(tracer, jobs(tracer, "clang"), "vector")
    text = tracer.mtracer("diff", before, after, "--by", "holder").stdout
    assert re.search(r"held by\n +\+421.2 kB +\+300  board.watchers .* > Job\n.*made in make_job.*\n\S", text), text


def test_with_the_setting_every_numbered_snapshot_holds_a_scan(tracer):
    process = tracer.start(jobs(tracer), "map", scan=1).ready()
    process.send_signal(signal.SIGUSR1)
    tracer.wait_for(process, "0001")
    tracer.snap(process.go().ready())
    process.go().ready().send_signal(signal.SIGUSR1)  # its exit waits for this one
    directory = tracer.directory(process.finish())
    assert growth(tracer, directory, "1", "2")[0]["live_bytes"] == PAYLOADS
    assert holders(tracer, directory, "3")["trigger"] == "signal"


def test_with_the_setting_a_snapshot_that_cannot_be_scanned_says_why(tracer):
    process = tracer.case("unseen", "second_libc", tracer.compile("plugin.c", "-shared", "-fPIC", name="plugin.so"), "wait", scan=1).ready()
    assert any("no scan" in note and "second libc" in note for note in tracer.snap(process)["notes"])


def test_redis_keeps_its_keys_and_values_under_server(tracer):
    socket = tracer.folder / "redis.sock"
    process = tracer.start("redis-server", "--port", "0", "--unixsocket", socket, "--save", "", "--logfile", "log")
    until(socket.exists)
    holders(tracer, process.pid)
    sh("redis-cli", "-s", socket, "--pipe", input="".join(f"SET key:{n} {'v' * 200}\r\n" for n in range(20000)))
    holders(tracer, process.pid)
    rows = growth(tracer, tracer.directory(process))
    assert rows[0]["live_blocks"] == 20000 and rows[0]["root"]["name"] == "server"
    assert sums([row for row in rows if row["root"]["name"] == "server"])[0] > 0.95 * sums(rows)[0]
    assert sh("redis-cli", "-s", socket, "dbsize").stdout.strip() == "20000"


def test_sqlite_and_a_compiler_in_mid_run_have_their_heaps_under_roots(tracer):
    sqlite = tracer.start("sqlite3", "-batch")
    sqlite.stdin.write("create table t as select value, hex(randomblob(50)) from generate_series(1, 50000);\n.print ready\n")
    report = holders(tracer, sqlite.go().ready().pid)
    assert report["holders"][0]["root"]["kind"] == "global" and "sqlite3" in path_of(report["holders"][0])
    assert report["totals"]["unreachable_bytes"] == 0

    source = f'#include "{WORKLOADS / "unit.cc"}"\n#pragma message "parsed"\n#include "/dev/stdin"\n'
    (tracer.folder / "waits.cc").write_text(source)
    clang = tracer.start("clang++", "-fintegrated-cc1", "-c", "waits.cc")
    assert "parsed" in clang.stderr.readline()
    report = holders(tracer, clang.pid)
    assert sums([row for row in report["holders"] if row["root"]["kind"] in ("lost", "mapping")])[0] < totals(report)[0] / 10
    assert totals(report)[0] > 10e6
    clang.finish()


def is_stopped(process):
    return "tracing stop" in Path(f"/proc/{process.pid}/status").read_text()


@pytest.mark.plain
@pytest.mark.parametrize("function", ["freeze_begin", "pointer_map_copy", "analysis_run"])
def test_a_scanner_that_is_killed_costs_only_the_scan(tracer, function):
    process = tracer.case("roots").ready()
    sh("gdb", "-nx", "-batch", "-ex=set follow-fork-mode child", "-ex=tcatch fork", "-ex=run", "-ex=stepi", "-ex=set follow-fork-mode parent",
       f"-ex=break {function}", "-ex=continue", "-ex=kill", "--args", tracer.build / "mtracer", "holders",
       process.pid)
    assert not is_stopped(process.go().ready())
    assert holders(tracer, process.pid)["exact"]
    tracer.exact_exit(process)


@pytest.mark.plain
def test_a_scanner_that_is_suspended_lets_the_program_and_its_snapshots_go_on(tracer):
    process = tracer.case("roots", 3000000).ready()
    with subprocess.Popen([tracer.build / "mtracer", "holders", str(process.pid)], stdout=subprocess.DEVNULL) as scanner:
        while not is_stopped(process):
            assert scanner.poll() is None
        scanner.send_signal(signal.SIGSTOP)
        process.go().ready()
        scanner.send_signal(signal.SIGSTOP)
        assert tracer.snap(process)["exact"]
        scanner.kill()


@pytest.mark.plain
def test_the_collectors_own_scanner_may_die_too(tracer):
    process = tracer.case("roots", 3000000, scan=1).ready()
    collector = tracer.listed(process)["collector_pid"]
    process.send_signal(signal.SIGUSR1)
    scanner = until(lambda: children_of(collector))[0]
    os.kill(scanner, signal.SIGKILL)
    assert any("no scan" in note for note in tracer.snapshot(process, "0001")["notes"])
    until(lambda: not any(map(is_alive, children_of(collector))))
    assert "unreachable_bytes" in tracer.snap(process.go().ready())["totals"]


def with_file(tracer, path, text, *arguments):
    """Runs mtracer where that file of the kernel's has another text."""
    skip_without("unshare", "-m", "true")
    (tracer.folder / "other").write_text(text)
    return sh("unshare", "-m", "sh", "-c", f'mount --bind other {path} && exec "$@"', "sh", tracer.build / "mtracer",
              *arguments, cwd=tracer.folder, check=False)


@needs_root
def test_a_scan_that_would_not_fit_in_memory_is_refused(tracer):
    process = tracer.case("roots", 1000000).ready()
    result = with_file(tracer, "/proc/meminfo", "MemAvailable: 60000 kB\n", "holders", process.pid)
    assert result.returncode == 2 and re.search(r"needs about .* only 61.4 MB is left", result.stderr)
    assert holders(tracer, process.go().ready().pid)["name"] == "0001"


@needs_root
def test_a_long_pause_is_announced(tracer):
    process = tracer.case("roots").ready()
    assert tracer.mtracer("holders", process.pid).stderr == ""
    result = with_file(tracer, f"/proc/{process.pid}/statm", "9000000 8000000 0\n", "holders", process.pid)
    assert re.search(rf"will stop process {process.pid} for about [\d.]+ s", result.stderr)


def test_names_from_the_program_stay_text(tracer):
    program = shutil.copy(tracer.compile("roots.c", "-g0"), tracer.folder / "a\x1b[2Jb")
    process = tracer.start(program).ready()
    text = tracer.mtracer("holders", process.pid, "--top", "0").stdout
    assert "\x1b" not in text and r"a\x1b[2Jb" in text


def test_a_saved_scan_of_format_1_still_opens(tracer):
    rows = holders(tracer, FIXTURES / "format-1-holders.snap")["holders"]
    assert sums([row for row in rows if path_of(row) == "store .tree entry .text"]) == (1023 * 100, 1023)
