"""Every resident byte: by stack, by group, in families, and against the kernel's own figures."""

import re
import shutil
from pathlib import Path

import pytest
from harness import FIXTURES, PYTHON, WORKLOADS, children_of, sh, status_kb, under, until
from servers import Redis

STEP = 32 << 20
INCIDENTS = WORKLOADS / "incidents"


def grown(tracer, *arguments, **settings):
    process = tracer.case("resident", *arguments, **settings)
    tracer.snap(process.ready())
    tracer.snap(process.go().ready())
    return tracer.directory(process)


def screen(tracer, *arguments):
    return tracer.mtracer(*arguments, env={"COLUMNS": 200}).stdout


def first_row(text):
    return re.search(r"  where\n(.*)", text)[1]


@pytest.mark.parametrize("case, function", [("raw", "ring_new"), ("segment", "attach_segment"), ("reserve", "load_table"), ("untouched", "real_cache")])
def test_a_diff_leads_with_what_is_resident(tracer, case, function):
    directory = grown(tracer, case)
    diff = tracer.json("diff", directory)
    assert under(diff, function, "resident_bytes") == STEP
    assert diff["totals"]["resident_bytes"] < STEP + 100_000 and diff["memory"]["rss_bytes"] == pytest.approx(STEP, rel=0.04)
    assert re.match(rf" *\+33.6 MB .*  {function} \(resident.c:\d+\)", first_row(screen(tracer, "diff", directory)))
    if case in ("raw", "segment"):
        assert under(diff, function, "mapped_bytes") == STEP
    tracer.mtracer("export", directory, "--format", "pprof", "--metric", "resident_bytes", "-o", "heap.pb")
    top = sh("go", "tool", "pprof", "-top", tracer.folder / "heap.pb").stdout
    assert re.search(rf"Type: resident_bytes.*\n +(32MB|32768kB) [^\n]* {function}\n", top, re.S)


@pytest.mark.parametrize("case", ["raw", "segment", "memfds"])
def test_a_gate_does_not_pass_while_unseen_memory_grows(tracer, case):
    directory = grown(tracer, case)
    assert "33.6 MB" in tracer.mtracer("diff", directory, "--fail-over", "1M", status=2).stderr
    tracer.mtracer("diff", directory, "--fail-over", "1M", "--allow-incomplete")
    tracer.mtracer("diff", directory, "--fail-over", "40M")
    tracer.mtracer("diff", directory, "--fail-over", "1M", "--metric", "resident_bytes", status=1)


def test_threads_that_were_never_joined(tracer):
    directory = grown(tracer, "unjoined")
    diff = tracer.json("diff", directory)
    assert diff["memory"]["unjoined_threads"] == 300 and diff["memory"]["threads"] == 0
    assert under(diff, "spawn_job", "resident_bytes") >= diff["memory"]["stack_bytes"] * 0.95 > 300 * 4096
    text = screen(tracer, "diff", directory)
    assert "300 more threads ended and were never joined" in text and "spawn_job" in first_row(text)


def test_open_memfds_are_named(tracer):
    directory = grown(tracer, "memfds")
    assert tracer.json("diff", directory)["memory"]["unmapped_shmem_bytes"] == STEP
    assert re.match(r" *\+33.6 MB.*memfd:frame.*4 more open files", first_row(screen(tracer, "diff", directory)))


def test_an_inspection_names_mapped_memfds(tracer):
    process = tracer.case("resident", "memfds", "mapped", LD_PRELOAD="").ready().go().ready()
    report = tracer.json("inspect", process.pid)
    row, = (row for row in report["mappings"] if "memfd:frame" in row["name"])
    assert (row["resident_bytes"], row["count"], report["memory"]["shmem_bytes"]) == (STEP, 4, STEP)
    assert re.search(r"33.6 MB.*memfd:frame.*4 mappings.*cannot be reclaimed", screen(tracer, "inspect", process.pid))


def test_a_mapped_file_is_not_taken_for_anonymous_memory(tracer):
    (tracer.folder / "index.db").write_text("x" * STEP)
    text = screen(tracer, "diff", grown(tracer, "file", "index.db"))
    assert re.search(r"growth of RSS: (files|shared memory) \+33.6 MB\n\+33.6 MB of the mappings is /.*/index.db, which the kernel can", text)
    assert "read_index" in first_row(text)


def test_fibers_are_not_taken_for_threads(tracer):
    process = tracer.case("resident", "fibers", LD_PRELOAD="").ready().go().ready()
    rows = tracer.json("inspect", process.pid)["mappings"]
    assert rows[0]["kind"] == "mapping" and rows[0]["resident_bytes"] >= STEP - (2 << 20)


def test_libraries_count_for_who_loaded_them(tracer):
    plugin = tracer.compile(INCIDENTS / "plugin.c", "-shared", "-fPIC")
    directory = grown(tracer, "plugins", *(shutil.copy(plugin, tracer.folder / f"plugin{number}.so") for number in range(8)))
    assert under(tracer.json("diff", directory), "reload_plugin", "resident_bytes") == pytest.approx(STEP, rel=0.01)
    text = screen(tracer, "diff", directory)
    assert "8 more libraries" in text and re.search(r"library  reload_plugin \(resident.c", first_row(text))


def test_a_worker_is_told_what_it_has_copied(tracer):
    master = tracer.case("resident", "copies", dir="heap").ready()
    worker, = children_of(master.pid)
    tracer.mtracer("snap", master.pid, "--tree")
    master.go().ready()
    tracer.mtracer("snap", master.pid, "--tree")
    for source in ("heap", next(tracer.folder.glob(f"heap/*.{worker}"))):
        diff = tracer.json("diff", source)
        assert under(diff, "during", "copied_bytes") == pytest.approx(STEP, abs=8192) and under(diff, "after", "copied_bytes") == 0
        assert "during" in first_row(screen(tracer, "diff", source))
    process, = (each for each in tracer.json("diff", "heap")["processes"] if each["pid"] == worker)
    assert process["private_bytes"] == pytest.approx(STEP, rel=0.03) and process["proportional_bytes"] == pytest.approx(STEP / 2, rel=0.03)


PHP_WORKERS = """
for ($worker = 0; $worker < 2; $worker++) if (!pcntl_fork()) {
    pcntl_sigprocmask(SIG_BLOCK, [SIGHUP]);
    for (;;) { for ($i = 0; $i < 8000; $i++) $seen[] = str_repeat("x", 1000) . $i; echo "ready\\n"; pcntl_sigwaitinfo([SIGHUP]); }
}
while (pcntl_wait($status) > 0);
"""


@pytest.mark.xdist_group("browser")
@pytest.mark.plain
def test_workers_that_grow_in_mappings_are_growing(tracer, page):
    master = tracer.start("php", "-r", PHP_WORKERS, dir="heap")
    for _ in range(4):
        master.ready().ready()
        tracer.mtracer("snap", master.pid, "--tree")
        for worker in children_of(master.pid):
            sh("kill", "-HUP", worker)
    trend = tracer.json("trend", "heap")
    assert sorted(process["verdict"] for process in trend["processes"]) == ["growing", "growing", "steady"]
    text = screen(tracer, "trend", "heap")
    assert "2 growing" in text and "direct mappings +" in text.splitlines()[1] and text.count("it runs PHP") == 1
    assert tracer.json("trend", "heap", "--metric", "mapped_bytes")["stacks"][0]["verdict"] == "growing"
    page.open(tracer, "heap")
    assert "does not explain" in page.text("#warnings") and "resident" in page.text("#growth") and "2 growing" in page.text("#processes")
    assert re.search(r"Proportional memory.*private.*direct mappings", page.text("#shares"))


@pytest.mark.xdist_group("browser")
def test_the_page_leads_with_what_the_heap_does_not_explain(tracer, page):
    page.open(tracer, grown(tracer, "memfds"))
    assert "4 more open memfds" in page.text("#warnings") and re.match(r"\+33.6 MB/memfd:frame", page.text("#growth li"))
    assert page.text("#caption").startswith("resident +33.")


def test_a_wrapper_that_execs_changes_nothing(tracer):
    process = tracer.start("env", "A=1", tracer.compile("resident.c"), "raw", dir="heap")
    tracer.snap(process.ready())
    tracer.snap(process.go().ready())
    assert len(list(tracer.folder.glob("heap/mtrace.*"))) == 2
    assert screen(tracer, "diff", "heap") == screen(tracer, "diff", next(tracer.folder.glob("heap/mtrace.resident.*")))


def test_run_waits_for_the_files_of_ended_children(tracer):
    script = "import os\nfor _ in range(8):\n    if not os.fork(): kept = bytearray(20_000_000); os._exit(0)\nfor _ in range(8): os.wait()\nos._exit(0)"
    tracer.mtracer("run", "--quiet", "--dir", "heap", PYTHON, "-c", script)
    assert len(list(tracer.folder.glob("heap/*/exit.massif"))) == 9


def test_pages_of_zeros_are_not_resident(tracer):
    process = tracer.start(PYTHON, "-c", "import threading, time\nfor _ in range(4): threading.Thread(target=time.sleep, args=(999,)).start()\n"
                           "kept = [b'x' * 60000 + bytes([n % 256]) for n in range(1000)]; print('ready', flush=True)", LD_PRELOAD="").ready()
    before = tracer.json("inspect", process.pid)["memory"]
    sh("gcore", "-o", tracer.folder / "core", process.pid)
    after = tracer.json("inspect", process.pid)["memory"]
    for part in ("stack_bytes", "heap_resident_bytes"):
        assert after[part] == pytest.approx(before[part], abs=100_000)


@pytest.mark.xdist_group("browser")
def test_runs_that_tidy_up_are_compared_where_they_differ(tracer, page):
    script = "import sys\ndef login(): return bytearray(int(sys.argv[1]))\nkept = login(); print('ready', flush=True); input(); del kept"
    for name, size in (("leaky", 9_000_000), ("mended", 1_000_000)):
        process = tracer.start(PYTHON, "-c", script, size, dir=name)
        tracer.snap(process.ready())
        process.go().finish()
    text = screen(tracer, "diff", "leaky", "mended")
    assert "snapshot 0001 of each run" in text.splitlines()[1] and re.match(r" *-8.0 MB.*login", first_row(text))
    exits = tracer.json("diff", "leaky", "mended")
    assert abs(exits["totals"]["live_bytes"]) < 10_000 and any("0001 they differ by -8.0 MB" in note for note in exits["notes"])
    assert "0001" in tracer.mtracer("diff", "mended", "leaky", "--fail-over", "1M").stdout
    assert re.match("At snapshot 0001.*−8.0 MB.*login", page.open(tracer, "leaky", "mended").text(".card"))


def test_two_allocators_in_one_library_are_both_hooked(tracer, conda):
    python = conda("python=3.12", "pyarrow-core") / "bin/python"
    script = "import os, pyarrow\ndef load(pool): return pyarrow.allocate_buffer(5_000_000, memory_pool=pool)\n" \
             "kept = [load(pyarrow.jemalloc_memory_pool()), load(pyarrow.mimalloc_memory_pool()), load(pyarrow.jemalloc_memory_pool())]\n" \
             "del kept[0]; os._exit(0)"
    report = tracer.exact_exit(tracer.start(python, "-c", script))
    assert under(report, "load") == pytest.approx(10_000_000, abs=10_000)


@pytest.mark.parametrize("name, command", [
    ("Perl", ("perl", "-e", '$| = 1; print "ready\\n"; <STDIN>')), ("Lua", ("lua5.4", "-e", 'print("ready") io.flush() io.read()')),
    ("PHP", ("php", "-r", 'echo "ready\\n"; fgets(STDIN);')),
])
def test_an_interpreter_that_cannot_be_seen_into_is_named(tracer, name, command):
    traced, untraced = tracer.start(*command).ready(), tracer.start(*command, LD_PRELOAD="").ready()
    for report in (tracer.snap(traced), tracer.json("inspect", untraced.pid)):
        assert sum(note.startswith(f"it runs {name}: its lines and variables are not seen") for note in report["notes"]) == 1


def test_groups_of_an_earlier_release_still_open(tracer):
    report = tracer.json("print", FIXTURES / "format-1-groups.snap")
    assert {"name": "/memfd:frame (deleted)", "kind": "open_file", "count": 20, "resident_bytes": 100 << 20} in report["mappings"]


def smaps_of(pid):
    """Each mapping's name, and its figures in bytes."""
    for head, rest in re.findall(r"^([0-9a-f]+-.*)\n((?:[A-Z].*\n)+)", Path(f"/proc/{pid}/smaps").read_text(), re.M):
        yield "".join(head.split(maxsplit=5)[5:]), {key: int(size) * 1024 for key, size in re.findall(r"(\w+): +(\d+) kB", rest)}


def check_against_smaps(tracer, pid):
    """A process may still be settling, so it is compared once two readings agree."""
    def steady_report():
        rss = status_kb(pid, "VmRSS")
        report, mappings = tracer.snap(pid), list(smaps_of(pid))
        return status_kb(pid, "VmRSS") == rss and (report, mappings)

    report, mappings = until(steady_report)
    memory, rss = report["memory"], sum(figures["Rss"] for _, figures in mappings)
    named = sum(stack.get("resident_bytes", 0) for stack in report["stacks"])
    named += sum(row["resident_bytes"] for row in report["mappings"] if row["kind"] != "open_file")
    assert named + memory["allocator_slack_bytes"] + memory["tracer_bytes"] == pytest.approx(rss, rel=0.01)
    assert memory["rss_bytes"] == pytest.approx(rss, rel=0.01)
    for field, keys in (("private_bytes", ("Private_Clean", "Private_Dirty")), ("swap_bytes", ("Swap",)), ("huge_page_bytes", ("AnonHugePages",))):
        # Other tests' processes come to share its libraries, so only what is no file's must agree.
        least = sum(figures[key] for name, figures in mappings if not name.startswith("/") for key in keys)
        most = least + sum(figures["Rss"] for name, figures in mappings if name.startswith("/") and field != "swap_bytes")
        assert least - rss / 100 <= memory[field] <= most + rss / 100
    anonymous = sum(figures["Rss"] for name, figures in mappings if not name.startswith("/"))
    of_files = sum(figures["Rss"] for name, figures in mappings if name.startswith("/") and "mtrace" not in name)
    parts = sum(memory[f"{part}_bytes"] for part in ("heap_resident", "allocator_slack", "mapped_resident", "stack", "other", "file"))
    assert parts + memory["tracer_bytes"] == pytest.approx(rss, rel=0.01) and memory["file_bytes"] <= of_files + rss / 100
    assert memory["heap_resident_bytes"] + memory["allocator_slack_bytes"] + memory["stack_bytes"] <= anonymous + rss / 100
    by_name = {row["name"]: row["resident_bytes"] for row in report["mappings"] if row["kind"] == "library"}
    assert by_name
    for library, size in by_name.items():
        assert size == pytest.approx(sum(figures["Rss"] for name, figures in mappings if name == library), abs=rss / 100), library


def test_the_parts_agree_with_smaps_for_redis(tracer):
    redis = Redis(tracer)
    redis.load(200_000)
    check_against_smaps(tracer, redis.process.pid)


def test_the_parts_agree_with_smaps_for_node(tracer):
    script = "kept = Array.from({length: 300000}, (_, n) => ({n})); big = Buffer.alloc(3e7, 1); console.log('ready'); process.stdin.resume()"
    check_against_smaps(tracer, tracer.start("node", "-e", script, signal="none").ready().pid)


def test_the_parts_agree_with_smaps_for_a_jvm(tracer):
    (tracer.folder / "Idle.java").write_text("class Idle { static byte[] kept = new byte[50000000]; public static void main(String[] words) "
                                             'throws Exception { System.out.println("ready"); System.in.read(); } }')
    check_against_smaps(tracer, tracer.start("java", "Idle.java").ready().pid)


def test_the_parts_agree_with_smaps_for_postgresql(tracer, postgres):
    check_against_smaps(tracer, int(postgres.ask("create table t as select n, md5(n::text) from generate_series(1, 300000) n; select pg_backend_pid();")))
