"""mtracer why, and the page that leads with its findings."""

import json
import os
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import FIXTURES, PROGRAMS, PYTHON, ROOT, children_of, is_alive, line_of, needs_root, on_terminal, skip_without, until
from servers import Redis
from test_inspect import core_of, untraced

LINE = line_of(PROGRAMS / "growing.c", "the leak")
SOURCE = "struct entry *entry = calloc(1, sizeof *entry); /* the leak */"
ROUND_BYTES = 100 * 4000


def check_sum(report):
    assert sum(finding["bytes"] for finding in report["findings"]) == report["growth_bytes"]
    assert sum(finding["bytes"] for finding in report["findings"] if finding["kind"] != "unexplained") == report["explained_bytes"]


def rounds(tracer, mode, count=6, command="holders", **settings):
    """The directory of that many looks at stepping.c."""
    process = tracer.case("stepping", mode, **settings).ready()
    for _ in range(count):
        tracer.mtracer(command, process.go().ready().pid)
    return tracer.directory(process)


def test_an_untraced_process_gets_its_holder_and_is_left_as_it_was(tracer):
    process = untraced(tracer, tracer.compile("growing.c"), 1)
    report = tracer.json("why", process.pid, "--for", "3s")
    first = report["findings"][0]
    assert (first["kind"], first["verdict"], first["confidence"], first["holder"]["root"]["name"]) == ("held", "growing", "sure", "history")
    assert report["looks"] >= 3 and first["frames"] == [] and any("--attach" in note for note in report["notes"])
    check_sum(report)
    assert "libmtrace" not in open(f"/proc/{process.pid}/maps").read() and tracer.directories() == []


@pytest.mark.plain
def test_the_guides_commands(tracer):
    commands = re.search(r"```sh\n(.*?)```", (ROOT / "docs/finding-a-leak.md").read_text(), re.S)[1].splitlines()
    process = untraced(tracer, tracer.compile("growing.c"), 1)
    outputs = [tracer.mtracer(*line.partition("#")[0].replace("$pid", str(process.pid)).split()[1:], "--for", "2s").stdout for line in commands]
    assert len(outputs) == 3 and all(re.search(r"^1\. \+.*growing.*: history \(growing.c", text, re.M) for text in outputs)
    assert f"made in remember (growing.c:{LINE})" in outputs[1] and f"{LINE} | {SOURCE}" in outputs[1]
    assert tracer.listed(process) is None


@pytest.mark.plain
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_still_reports_and_detaches(tracer, stop):
    process = untraced(tracer, tracer.compile("growing.c"), 1)
    why = tracer.start(tracer.build / "mtracer", "why", process.pid, "--attach", "--for", "1h", "--dir", "heap", LD_PRELOAD="")
    until(lambda: list(tracer.folder.glob("heap/*/0001.snap")))
    why.send_signal(stop)
    assert f"({process.pid}): RSS" in why.finish().output and tracer.listed(process) is None and is_alive(process.pid)


@pytest.mark.plain
def test_a_killed_watch_leaves_the_process_untraced(tracer):
    process = untraced(tracer, tracer.compile("growing.c"), 1)
    why = tracer.start(tracer.build / "mtracer", "why", process.pid, "--attach", "--for", "1h", "--dir", "heap", LD_PRELOAD="")
    until(lambda: list(tracer.folder.glob("heap/*/0001.snap")))
    os.killpg(why.pid, signal.SIGKILL)
    why.finish(-signal.SIGKILL)
    until(lambda: tracer.listed(process) is None)
    assert Path(f"/proc/{process.pid}/stat").read_text().split()[2] in ("R", "S")


@pytest.mark.plain
def test_watching_ones_own_ancestor_leaves_out_ones_own_processes(tracer):
    shell = tracer.start("sh", "-c", f"{tracer.build}/mtracer why $$ --tree --attach --for 1s --json; true", LD_PRELOAD="")
    report = json.loads(shell.finish().output)
    assert report["processes"] == 1 and not any("more process" in text for text in report["notes"] + report["warnings"])


def test_a_leak_leads_a_larger_cache_that_has_filled(tracer):
    report = tracer.json("why", rounds(tracer, "cache"))
    leak, cache = report["findings"][:2]
    assert (leak["holder"]["root"]["name"], leak["verdict"], leak["bytes"]) == ("history", "growing", 5 * ROUND_BYTES)
    assert (cache["holder"]["root"]["name"], cache["verdict"]) == ("cache", "levelled") and cache["bytes"] > leak["bytes"]
    assert "keeps 500 more blocks of entry" in leak["summary"] and leak["source"]["text"].startswith("struct entry *entry = calloc")
    check_sum(report)


@pytest.mark.plain
@pytest.mark.parametrize("mode, command, kind, words", [
    ("lost", "holders", "lost", "lose"), ("cache", "snap", "allocated", "remember"), ("mapping", "snap", "mapping", "map_more"),
    ("threads", "snap", "threads", "start_more"), ("memfd", "snap", "shared_memory", "memfd:frame"), ("slack", "holders", "slack", "freed")])
def test_each_kind_leads_where_it_is_the_cause(tracer, mode, command, kind, words):
    report = tracer.json("why", rounds(tracer, mode, command=command))
    first = report["findings"][0]
    assert (first["kind"], first["verdict"]) == (kind, "growing") and words in first["summary"] + first.get("detail", "") and first["next"]
    check_sum(report)


def test_a_fall_does_not_hide_the_growth_after_it(tracer):
    report = tracer.json("why", rounds(tracer, "flush"))
    first = report["findings"][0]
    assert (first["verdict"], first["holder"]["root"]["name"], first["bytes"]) == ("growing", "cache", 4 * ROUND_BYTES)
    assert first["confidence"] == "doubtful"
    assert any("only the rise is counted" in note for note in report["notes"])
    check_sum(report)


def test_a_few_more_pages_of_a_shared_pool_are_no_alarm(tracer):
    assert "nothing is growing" in tracer.mtracer("why", rounds(tracer, "touch", count=7)).stdout


def test_one_step_is_not_growth_and_no_all_clear(tracer):
    text = tracer.mtracer("why", rounds(tracer, "jump")).stdout
    assert "watch it for longer" in text and "nothing is growing" not in text and "jumped" in text


@pytest.mark.plain
def test_a_server_that_is_fine_gets_what_its_memory_is(tracer):
    redis = Redis(tracer, LD_PRELOAD="")
    redis.load(20000, 300)
    report = tracer.json("why", redis.process.pid, "--for", "3s")
    assert "nothing is growing" in report["summary"] and not [each for each in report["findings"] if each.get("verdict") == "growing"]
    assert report["largest"][0]["kind"] == "held" and report["largest"][0]["bytes"] > 4000000


def test_one_look_and_a_core_give_sizes(tracer):
    process = tracer.case("stepping", "cache", LD_PRELOAD="").ready().go().ready()
    for report in tracer.json("why", process.pid, "--for", "0"), tracer.json("why", core_of(tracer, process)):
        first = report["findings"][0]
        assert "growth_bytes" not in report and "verdict" not in first and first["holder"]["root"]["name"] == "cache" and first["bytes"] >= 4000000


def test_workers_share_a_finding_and_a_calm_master_is_no_all_clear(tracer):
    master = tracer.start(tracer.compile("growing.c"), 1, LD_PRELOAD="", WORKERS=3).ready().ready().ready()
    report = tracer.json("why", master.pid, "--tree", "--for", "3s")
    first = report["findings"][0]
    assert report["processes"] == 4 and first["processes"] == 3 and first["pid"] in children_of(master.pid) and "history" in first["summary"]
    check_sum(report)
    assert re.search("its 3 descendants.*--tree adds them", tracer.mtracer("why", master.pid, "--for", "1s").stdout)


def test_a_process_that_ends_is_reported_so(tracer):
    process = untraced(tracer, tracer.compile("growing.c"), 1)
    why = tracer.start(tracer.build / "mtracer", "why", process.pid, "--for", "12s", "--dir", "heap", LD_PRELOAD="")
    until(lambda: list(tracer.folder.glob("heap/*/0001.massif")))
    process.kill()
    assert f"warning: process {process.pid} has ended" in why.finish().output


@needs_root
def test_a_process_that_may_not_be_read_still_has_its_rss(public_tracer):
    process = untraced(public_tracer, public_tracer.compile("growing.c"), 1)
    report = json.loads(public_tracer.mtracer("why", process.pid, "--for", "1s", "--json", user=65534).stdout)
    assert "only RSS is known" in report["warnings"][0] and report["rss_bytes"] > 0 and report["explained_bytes"] == 0


@needs_root
@pytest.mark.plain
def test_a_process_in_a_container(tracer):
    skip_without("unshare", "-pfmn", "--mount-proc", "true")
    container = untraced(tracer, "unshare", "-pfmn", "--mount-proc", tracer.compile("growing.c"), 1)
    text = tracer.mtracer("why", children_of(container.pid)[0], "--attach", "--for", "2s").stdout
    assert "history (growing.c" in text and SOURCE in text


def test_source_that_has_moved_or_changed(tracer):
    (tracer.folder / "src").mkdir()
    shutil.copy(PROGRAMS / "stepping.c", tracer.folder / "src")
    subprocess.run(["gcc", "-g", "-D_GNU_SOURCE", "-pthread", "src/stepping.c", "-o", "moved"], cwd=tracer.folder, check=True)
    process = tracer.start("./moved", "cache").ready()
    for _ in range(6):
        tracer.mtracer("snap", process.go().ready().pid)
    directory = tracer.directory(process)
    assert tracer.json("why", directory)["findings"][0]["source"]["is_newer_than_build"] is False
    moved = (tracer.folder / "src").rename(tracer.folder / "elsewhere")
    assert "source" not in tracer.json("why", directory)["findings"][0]
    os.utime(moved / "stepping.c", (time.time() + 60,) * 2)
    assert re.search(r"\| struct entry \*entry = calloc.*\n.*stepping.c is newer than the build",
                     tracer.mtracer("why", directory, "--source-dir", moved).stdout)
    tracer.mtracer("html", directory, "-o", "plain.html")
    tracer.mtracer("html", rounds(tracer, "cache"), "-o", "found.html")
    assert all("entry->next = " not in (tracer.folder / name).read_text() and "calloc(1" not in (tracer.folder / name).read_text()
               for name in ("plain.html", "found.html"))


@pytest.mark.plain
def test_many_long_findings_fit_a_ticket(tracer):
    names = [f"{'long_' * 18}{number}" for number in range(30)]
    (tracer.folder / "many.py").write_text("".join(f"{name} = []\n" for name in names) + "while True:\n    print('ready', flush=True); input()\n"
                                           + "".join(f"    {name}.extend(bytearray(5000) for _ in range(40))\n" for name in names))
    process = tracer.start(PYTHON, "many.py").ready()
    for _ in range(4):
        tracer.mtracer("holders", process.go().ready().pid)
    directory = tracer.directory(process)
    assert len(tracer.mtracer("why", directory, "--json").stdout.encode()) <= 32000
    for columns in (60, 80, 200):
        assert 10 < len(tracer.mtracer("why", directory, env={"COLUMNS": columns}).stdout.splitlines()) <= 30


def test_progress_shows_on_a_terminal(tracer):
    process = untraced(tracer, tracer.compile("growing.c"), 1)
    assert re.search(r"look \d; RSS .* s left",
                     str(on_terminal(["sh", "-c", f"{tracer.build}/mtracer why {process.pid} --for 1s 2>&1"], tracer.environment(), 100)))


def test_a_diff_and_a_run_name_the_main_finding(tracer):
    assert re.search(r"^mainly \+\d.* MB: memory mapped by map_more", tracer.mtracer("diff", rounds(tracer, "mapping", 2, "snap")).stdout, re.M)
    run = tracer.start(tracer.build / "mtracer", "run", tracer.compile("stepping.c"), "cache", LD_PRELOAD="").ready()
    for _ in range(6):
        tracer.mtracer("snap", run.go().ready().pid)
    assert "while it ran, +2.0 MB, growing: 500 more blocks made in remember" in run.finish().errors and "next: mtracer why" in run.errors


def test_every_saved_kind_of_file_has_findings(tracer):
    paths = [path for path in FIXTURES.rglob("*") if path.suffix in (".snap", ".massif")]
    assert len(paths) > 1 and all(tracer.json("why", path)["looks"] > 0 for path in paths)


@pytest.mark.parametrize("arguments, cause", [(("1", "--for", "soon"), "--for"), ((".", "--attach"), "only with a pid"),
                                              (("1", "--attach", "--for", "0"), "needs time"), (("absent",), "cannot read absent"),
                                              (("1", "--source-dir", "absent"), "not a folder")])
def test_bad_arguments(tracer, arguments, cause):
    assert cause in tracer.mtracer("why", *arguments, status=2).stderr


RESTLESS = """#include <stdio.h>
#include <stdlib.h>
void *volatile left, *volatile right;
int main(void) {
    for (int round = 0; puts("ready") >= 0 && !fflush(stdout) && getchar() != EOF; round++) {
        void *list = round % 2 ? left : right;
        for (int i = 0; i < 4000; i++) { void **node = calloc(1, 1000); *node = list; list = node; }
        left = round % 2 ? NULL : list;
        right = round % 2 ? list : NULL;
    }
}"""


def test_growth_that_passes_between_holders_is_growth_and_doubted(tracer):
    (tracer.folder / "restless.c").write_text(RESTLESS)
    process = tracer.start(tracer.compile(tracer.folder / "restless.c"), LD_PRELOAD="").ready()
    for _ in range(8):
        tracer.mtracer("inspect", process.go().ready().pid, "--dir", "heap")
    assert re.search(r"1. \+\d\d.\d MB, growing: right .*\n(.*\n){0,2} +doubtful: blocks pass between", tracer.mtracer("why", "heap").stdout)


def looks_at(tracer, process, count=6):
    for _ in range(count):
        tracer.mtracer("holders", process.pid, "--dir", "heap")
        process.go().ready()
    return tracer.json("why", "heap")["findings"]


@pytest.mark.parametrize("settings", [{"children": "none"}, {"LD_PRELOAD": ""}], ids=["traced", "untraced"])
def test_a_scan_copies_no_page_that_a_fork_shares(tracer, settings):
    process = tracer.case("sharers", "copies_pages", **settings).ready()
    assert tracer.json("holders", process.pid)["totals"]["live_bytes"] >= 24 << 20
    assert int(re.search(r"Shared_Dirty: +(\d+)", Path(f"/proc/{process.pid}/smaps_rollup").read_text())[1]) >= 24 << 10


@pytest.mark.parametrize("case, copied", [("copies_pages", [5 * (4 << 20)]), ("outlives_readers_of_a_file", [])])
def test_pages_that_become_private_are_growth_only_if_they_were_copied(tracer, case, copied):
    findings = looks_at(tracer, untraced(tracer, tracer.compile("sharers.c"), case))
    assert [finding["bytes"] for finding in findings if finding["kind"] == "copied"] == pytest.approx(copied, rel=0.15)


def test_a_structure_that_is_reached_by_other_untyped_steps_has_not_moved(tracer):
    first = looks_at(tracer, untraced(tracer, tracer.compile("enlarged.cc")))[0]
    assert first["summary"].endswith("keeps 500 more blocks of Revision") and first["verdict"] == "growing"


def test_a_leak_deep_in_a_library_has_the_users_line_and_no_advice_of_weak_pointers(tracer):
    library = tracer.compile("deep_library.cc", "-DLIBRARY", "-shared", "-fPIC", "-g0")
    (tracer.folder / "lib").mkdir()
    program = tracer.compile("deep_library.cc", shutil.copy(library, tracer.folder / "lib/libreader.so"))
    first = looks_at(tracer, tracer.start(program, dir="heap").ready())[0]
    assert first["kind"] == "lost" and first["source"]["text"].startswith("open_reader(); // the leak")
    assert "dropped with no free" in first["next"]


def test_names_that_fill_the_interpreters_cache_are_doubted(tracer):
    script = """import itertools
numbers = itertools.count()
while not input("ready\\n"):
    kind = type("Kind", (), {})()
    for name in [f"{next(numbers):070}" for _ in range(250)]: hasattr(kind, name)"""
    first = looks_at(tracer, untraced(tracer, PYTHON, "-c", script))[0]
    assert (first["holder"]["root"]["name"], first["verdict"], first["confidence"]) == ("_PyRuntime", "growing", "doubtful")


LISTENERS = """import collections, sys
class Bus:
    def __init__(self): self.listeners = collections.deque()
class Request:
    def __init__(self):
        self.body = bytes(5000)
        bus.listeners.append(lambda: self)
bus = Bus()
while not print("ready", flush=True) and sys.stdin.readline():
    for _ in range(100): Request()"""


def test_the_advice_names_the_container_and_not_what_a_closure_holds(tracer):
    process = tracer.start(PYTHON, "-c", LISTENERS, LD_PRELOAD="").ready()
    for _ in range(2):
        tracer.mtracer("inspect", process.go().ready().pid, "--dir", "heap")
    assert tracer.json("why", "heap")["findings"][0]["next"] == "find what should remove entries from __main__.bus.listeners"


def test_an_interpreter_that_is_only_linked_is_not_blamed_and_a_bare_symbol_asks_for_more(tracer):
    lua = tracer.compile("plugin.c", "-shared", "-fPIC", name="liblua5.4.so")
    process = untraced(tracer, tracer.compile("growing.c", "-g0", "-Wl,--no-as-needed", lua), 1)
    assert tracer.json("why", process.pid, "--for", "3s")["findings"][0]["next"].endswith("to name the part of history that has them")


def test_a_view_by_holder_says_that_later_snapshots_have_no_scan(tracer):
    directory = rounds(tracer, "leak", count=2)
    assert "have no scan" not in tracer.mtracer("diff", directory, "--by", "holder").stdout
    tracer.snap(int(directory.suffix[1:]))
    assert "the snapshots after 0002 have no scan" in tracer.mtracer("diff", directory, "--by", "holder").stdout


@pytest.mark.parametrize("settings, words", [({"sample": "512K"}, "it is sampled"), ({"paused": 1}, "`mtracer resume`")], ids=["sampled", "paused"])
def test_blocks_with_no_path_are_explained_by_the_mode(tracer, settings, words):
    directory = rounds(tracer, "lost", count=3, **settings)
    assert words in tracer.mtracer("why", directory).stdout and words in tracer.mtracer("leaks", directory).stdout
