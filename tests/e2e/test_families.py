"""A master and its workers as one source, and the bound on their files."""

import contextlib
import os
import re
import shutil
import signal
import socket
import time
from pathlib import Path

import pytest
from harness import FIXTURES, PYTHON, check_massif, children_of, functions, is_finished, live, sh, under, until

pytestmark = pytest.mark.plain
CONFIG, LOG, TENANT, CACHED = 1000000, 6000, 15000, 100000
WORKERS, STEPS = 4, 10


def run_prefork(tracer, *arguments):
    """Gives the master, still running, and its first workers."""
    master = tracer.case("family", "prefork", *arguments, dir="heap").ready()
    workers = children_of(master.pid)
    for _ in range(STEPS):
        time.sleep(0.1)  # a snapshot that another follows at once is not judged
        tracer.mtracer("snap", "--tree", master.go().ready().pid)
    return master, workers


def settle(folder):
    def all_have_finished():
        with contextlib.suppress(FileNotFoundError):  # pruned just now
            return all(is_finished(log.parent) for log in folder.glob("mtrace.*/log"))

    until(all_have_finished)
    return folder


@pytest.mark.parametrize("has_ended", [False, True])
def test_one_trend_names_the_worker_that_grows_and_the_largest_leak_over_all(tracer, has_ended):
    master, workers = run_prefork(tracer)
    if has_ended:
        master.finish()
        settle(tracer.folder / "heap")
    trend = tracer.json("trend", "heap")
    first = trend["processes"][0]
    assert (first["pid"], first["verdict"]) == (workers[2], "growing") and len(trend["processes"]) == 1 + WORKERS + 2
    assert first["directory"] == f"heap/mtrace.family.{workers[2]}" and first["command"].endswith("family prefork")
    assert first["live_bytes"] == CONFIG + STEPS * (LOG + TENANT) + 3 * CACHED
    assert next(each for each in trend["processes"] if each["pid"] == master.pid)["verdict"] == "steady"
    text = tracer.mtracer("trend", "heap").stdout
    assert text.index("log_request") < text.index("tenant_load") and re.search(rf"growing .* {workers[2]} ", text)
    assert len(text.splitlines()) <= 24 and not re.search("(growing|fluctuating).*cache_put", text)
    by_function = tracer.json("trend", "heap", "--by", "function")
    assert [(functions(stack)[0], stack["verdict"]) for stack in by_function["stacks"]] == [
        ("log_request", "growing"), ("tenant_load", "growing"), ("cache_put", "levelled"), ("load_config", "steady")]
    assert tracer.json("trend", *sorted(Path("heap", each.name) for each in tracer.folder.glob("heap/*")))["processes"] == trend["processes"]


def test_print_sums_ended_workers_too_and_inherited_blocks_once(tracer):
    master, workers = run_prefork(tracer)
    master.finish()
    report = tracer.json("print", settle(tracer.folder / "heap"))
    assert report["exact"] and live(report, "load_config") == (CONFIG, 1) and under(report, "load_config", "allocated_blocks") == 1
    assert live(report, "log_request") == (WORKERS * STEPS * LOG, WORKERS * STEPS)
    assert report["totals"]["live_bytes"] == CONFIG + STEPS * (WORKERS * LOG + TENANT) + (3 * 5 + 2) * CACHED
    assert len(report["processes"]) == 7 and [each["pid"] for each in report["processes"][:2]] == [master.pid, workers[2]]
    rows = tracer.json("print", "heap", "--by", "process")["stacks"]
    assert sum(each["live_bytes"] for each in rows) == report["totals"]["live_bytes"]
    assert str(workers[2]) in tracer.mtracer("print", "heap", "--by", "process", "--focus", "tenant_load").stdout
    folded = tracer.mtracer("export", "-f", "folded", "heap").stdout
    assert sum(int(line.split()[-1]) for line in folded.splitlines()) == report["totals"]["live_bytes"]
    assert len(tracer.json("list", "heap")["snapshots"]) == STEPS + 1

    diff = tracer.json("diff", "heap")
    assert diff["exact"] and diff["totals"]["live_bytes"] == WORKERS * LOG + TENANT + CACHED
    tracer.mtracer("diff", "heap", "--fail-over", "1K", status=1)
    assert "a scan is of one process" in tracer.mtracer("print", "heap", "--by", "holder", status=2).stderr

    shutil.rmtree(tracer.folder / f"heap/mtrace.family.{master.pid}")
    assert live(tracer.json("print", "heap"), "load_config") == (CONFIG, 1)
    for path in tracer.folder.glob(f"heap/mtrace.family.{workers[0]}/*.*"):
        path.unlink()
    assert "1 of its processes is left out" in tracer.mtracer("print", "heap", "--fail-over", "1G", status=2).stdout


def test_every_one_of_many_short_lives_is_judged(tracer):
    master = tracer.case("family", "relay", dir="heap").finish()
    trend = tracer.json("trend", settle(tracer.folder / "heap"))
    assert len(trend["snapshots"]) < 110 and len(trend["processes"]) == 101
    unsteady = [(each["pid"], each["verdict"]) for each in trend["processes"] if each["verdict"] != "steady" and each["pid"] != master.pid]
    assert unsteady == [(int(master.output), "growing")]


def test_each_config_of_a_master_that_reloads_counts_once(tracer):
    master, _ = run_prefork(tracer, "reload")
    master.finish()
    assert live(tracer.json("print", settle(tracer.folder / "heap")), "load_config") == (3 * CONFIG, 3)
    assert live(tracer.json("print", "heap", STEPS), "load_config") == (2 * CONFIG, 2)


def test_what_only_the_children_still_have_counts_once(tracer):
    tracer.case("family", "orphans", dir="heap", children="all").finish()
    until(lambda: len(list(tracer.folder.glob("heap/*/exit.massif"))) == 4)
    report = tracer.json("print", "heap")
    assert live(report, "load_config") == (CONFIG, 1) and live(report, "during") == (300, 3)


def test_a_family_that_the_first_release_wrote(tracer):
    report = tracer.json("print", FIXTURES / "family-v1")
    assert live(report, "load_config") == (CONFIG, 1) and live(report, "during") == (300, 3) and len(report["processes"]) == 4


def test_a_stored_forked_snapshot_still_tells_what_was_inherited_after_symbolize(tracer):
    for name in ("mtrace.a.1", "mtrace.a.2"):
        (tracer.folder / name).mkdir()
        shutil.copy(FIXTURES / "format-1-forked.snap", tracer.folder / name / "exit.snap")
    sh(tracer.build / "mtracer", "symbolize", tracer.folder / "mtrace.a.1", check=False)
    report = tracer.json("print", ".")
    assert report["totals"]["live_bytes"] == CONFIG + 200 and [each["own_bytes"] for each in report["processes"]] == [100, 100]


def test_a_diff_that_misses_a_worker_is_no_all_clear(tracer):
    master = tracer.case("family", "prefork", dir="heap").ready()
    tracer.mtracer("snap", "--tree", master.pid)
    tracer.mtracer("snap", master.go().ready().pid)
    assert "4 of its processes took no snapshot" in tracer.mtracer("diff", "heap", "--fail-over", "1K", status=2).stdout


def test_workers_that_have_only_their_exits_are_no_all_clear_either(tracer):
    master = tracer.case("family", "prefork", dir="heap", children="all").ready()
    for _ in range(2):
        time.sleep(0.05)
        tracer.mtracer("snap", master.go().ready().pid)
    time.sleep(0.05)
    master.finish()
    assert "4 of its processes took no snapshot" in tracer.mtracer("diff", settle(tracer.folder / "heap"), "--fail-over", "1K", status=2).stdout


def test_one_workers_requested_snapshot_is_the_familys_last(tracer):
    master, workers = run_prefork(tracer)
    master.go().ready()
    tracer.mtracer("snap", workers[2])
    assert f"grew by {LOG + TENANT:,}" in tracer.mtracer("diff", "heap", "--fail-over", "1K", status=1).stderr


def test_a_worker_that_has_just_died_hides_no_growth(tracer):
    master, workers = run_prefork(tracer)
    master.go().ready()
    os.kill(workers[2], signal.SIGKILL)
    tracer.wait_for(tracer.folder / f"heap/mtrace.family.{workers[2]}", "exit")
    tracer.mtracer("snap", "--tree", master.pid)
    trend = tracer.json("trend", "heap", "--by", "function")
    assert [stack["verdict"] for stack in trend["stacks"] if functions(stack) == ["tenant_load"]] == ["growing"]
    tracer.mtracer("diff", "heap", "--fail-over", 0, "--metric", "blocks", status=2)
    result = tracer.mtracer("diff", "heap", "--fail-over", "1K", status=2)
    assert "offset the growth of the others" in result.stderr and "-510.0 kB of it in processes that have ended" in result.stdout


def test_workers_that_are_soon_replaced_give_no_all_clear(tracer):
    master = tracer.case("family", "brief_workers", dir="heap", children="all")
    for _ in range(6):
        master.ready()
        time.sleep(0.1)
        tracer.mtracer("snap", "--tree", master.pid)
        master.go()
    master.finish()
    settle(tracer.folder / "heap")
    assert "offset the growth of the others" in tracer.mtracer("diff", "heap", 2, 4, "--fail-over", "1K", status=2).stderr
    assert "does not record" in tracer.mtracer("diff", "heap", 2, 4, "--metric", "calls", status=2).stderr
    assert "allocated_blocks" not in tracer.json("diff", "heap", 2, 4)["totals"]
    assert tracer.json("diff", "heap", 3, 4)["totals"]["allocated_blocks"] == 1
    assert re.search(r"path is still growing\n.*2 processes grew, but have too few snapshots", tracer.mtracer("trend", "heap").stdout)


def test_a_sampled_gate_stays_sharp_when_a_worker_is_replaced(tracer):
    master = tracer.case("family", "leaking_master", dir="heap", children="all", sample="64K", seed=1).ready()
    tracer.mtracer("snap", "--tree", master.pid)
    time.sleep(0.5)  # keeps the two rounds apart
    master.go().ready()
    time.sleep(0.5)
    tracer.mtracer("snap", "--tree", master.pid)
    text = tracer.mtracer("diff", "heap", 1, 2, "--fail-over", "1M", status=1).stdout
    assert re.search(r"estimated to ±1\.\d MB", text)  # 2 * sqrt(8 MB * 64 KiB): the steady samples cancel


def test_rounds_whose_snapshots_were_thinned_show_no_fall(tracer):
    master, workers = run_prefork(tracer)
    for pid in workers[:3]:
        for path in tracer.folder.glob(f"heap/mtrace.family.{pid}/000[2-7].*"):
            path.unlink()
    assert [int(each["name"]) for each in tracer.json("list", "heap")["snapshots"][:-1]] == [1, 8, 9, 10]


def test_directories_as_operands_and_the_one_process_with_scans(tracer):
    master, workers = run_prefork(tracer)
    directories = list(tracer.folder.glob("heap/*"))
    for command in ("print", "diff"):
        assert tracer.json(command, *directories, *directories[:2])["totals"] == tracer.json(command, "heap")["totals"]
    for _ in range(2):
        tracer.mtracer("holders", workers[0])
        master.go().ready()
    diff = tracer.json("diff", "heap", "--by", "holder")
    assert diff["pid"] == workers[0] and diff["totals"]["live_bytes"] == LOG and "no other process has a scan" in diff["warnings"][0]


def test_ps_marks_figures_that_are_not_exact(tracer):
    process = tracer.case("family", "prefork", children="none", sample="4K").ready()
    assert tracer.listed(process)["exact"] is False and re.search(rf"{process.pid} +~", tracer.mtracer("ps").stdout)


def test_ps_shows_the_tree_with_rss_and_growth(tracer):
    master = tracer.case("family", "prefork").ready()
    workers = children_of(master.pid)
    time.sleep(2)
    master.go().ready()
    listed = tracer.listed(workers[2])
    assert listed["parent_pid"] == master.pid and listed["growth_bytes"] == LOG + TENANT + CACHED and listed["growth_ms"] >= 1000
    until(lambda: tracer.listed(workers[2])["rss_bytes"] == int(Path(f"/proc/{workers[2]}/statm").read_text().split()[1]) * 4096)
    lines = [line for line in tracer.mtracer("ps").stdout.splitlines() if line.split()[0] in map(str, [master.pid, *workers])]
    assert [int(line.split()[0]) for line in lines] == [master.pid, *sorted(workers)]
    assert ["".join(re.findall("[├└]", line)) for line in lines] == ["", "├", "├", "├", "└"]


def test_a_forked_workers_chart_starts_at_its_birth(tracer):
    master = tracer.case("family", "prefork", children="all").ready()
    time.sleep(0.3)
    first = set(children_of(master.pid))
    for _ in range(5):
        master.go().ready()
    late, = set(children_of(master.pid)) - first
    master.finish()
    points = check_massif(tracer.wait_for(late, "exit") / "timeline.massif")
    assert points[0]["bytes"] == CONFIG and points[0]["time"] >= 300
    chart = [line for line in tracer.mtracer("list", tracer.directory(late)).stdout.splitlines() if "│" in line]
    assert all(line.split("│")[1].startswith("█") for line in chart[1:])


def test_directory_names_stay_short_when_a_program_rewrites_its_title(tracer):
    tracer.case("family", "rewrites_title", "x" * 80, children="all").finish()
    assert [each.name.rpartition(".")[0] for each in until(lambda: tracer.directories()[1:] and tracer.directories())] == ["mtrace.family"] * 2


APP = """
import os
kept = []
def remember():
    kept.append(bytes(bytearray(20000)))
def app(environment, respond):
    remember()
    respond("200 OK", [])
    return [str(os.getpid()).encode()]
"""


def test_gunicorns_leak_is_found_over_its_workers(tracer):
    (tracer.folder / "site_app.py").write_text(APP)
    master = tracer.start(PYTHON, "-m", "gunicorn", "-w", 3, "-b", "unix:app.sock", "site_app:app", dir="heap", signal="none")
    served = {}

    def request():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(tracer.folder / "app.sock"))
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            pid = int(connection.makefile().read().split()[-1])
        served[pid] = served.get(pid, 0) + 1

    until(lambda: len(children_of(master.pid)) == 3)
    until(lambda: request() or len(served) == 3)
    for _ in range(5):
        for _ in range(150):
            request()
        tracer.mtracer("snap", "--tree", master.pid)
    trend = tracer.json("trend", "heap", "--top", 1)
    leak, = trend["stacks"]
    assert "remember" in functions(leak) and leak["verdict"] == "growing"
    stacks = tracer.json("print", "heap", "--focus", "^remember$")["stacks"]
    assert sum(each["live_blocks"] for each in stacks if each["live_bytes"] >= 20000 * each["live_blocks"]) == sum(served.values())
    assert {each["pid"] for each in trend["processes"]} == {master.pid, *served}
    assert trend["processes"][0]["pid"] in served and trend["processes"][0]["verdict"] == "growing"


def disk_use(folder):
    return int(sh("du", "-sB1", folder, check=False).stdout.split()[0]) - folder.stat().st_blocks * 512


def numbers_in(directory):
    return sorted(int(path.stem) for path in directory.glob("0*.snap"))


def test_the_disk_limit_thins_automatic_snapshots_and_keeps_requested_ones(tracer):
    folder, limit = tracer.folder / "heap", 1500 << 10
    earlier = tracer.case("family", "orphans", dir="heap").finish()
    master = tracer.case("family", "prefork", dir="heap", disk=limit, every="20ms", keep=10000).ready()
    kept = Path(tracer.mtracer("snap", "--label", "kept", master.pid).stdout.strip())
    (kept.parent / "notes.txt").write_text("mine")
    while numbers_in(kept.parent)[-1] < 120:
        time.sleep(0.05)
    master.finish()
    assert limit / 2 < disk_use(settle(folder)) - disk_use(folder / f"mtrace.family.{earlier.pid}") <= limit + 8192
    assert kept.exists() and (kept.parent / "notes.txt").exists() and (folder / f"mtrace.family.{earlier.pid}/exit.snap").exists()
    for directory in folder.glob("mtrace.*"):
        numbers = numbers_in(directory)
        if numbers:
            assert numbers[0] == 1 and numbers[-1] == numbers[-2] + 1 and 10 < len(numbers) < numbers[-1] / 2
            assert any(numbers[-1] / 3 < number < numbers[-1] * 2 / 3 for number in numbers)
            assert (directory / f"{numbers[-1]:04}.massif").exists() and len(list(directory.glob("0*.massif"))) < len(numbers) / 2
    assert kept.with_suffix(".massif").exists()
    trend = tracer.json("trend", "heap")
    assert len(trend["processes"]) >= 1 + WORKERS and len(trend["snapshots"]) > 8


def test_the_disk_limit_removes_the_oldest_ended_workers_and_reports_say_so(tracer):
    master = tracer.case("family", "short_lives", dir="heap", disk="512K", children="all").ready()
    folder = tracer.folder / "heap"
    tracer.mtracer("snap", master.pid)
    master.finish()
    assert disk_use(settle(folder)) <= 512 << 10 and (folder / f"mtrace.family.{master.pid}/0001.snap").exists()
    report = tracer.json("print", "heap")
    assert 5 < len(report["processes"]) < 30 and any("MTRACE_DISK has removed" in warning for warning in report["warnings"])
    tracer.mtracer("print", "heap", "--fail-over", "1G", status=2)
    assert "cannot go with MTRACE_DISK" in tracer.mtracer("run", "--disk", "1M", "--fail-over", 0, "true", status=125).stderr


def test_the_disk_limit_spares_copies_and_a_running_process_that_lost_its_log(tracer):
    folder = tracer.folder / "heap"
    running = tracer.case("family", "prefork", dir="heap", disk="512K", children="none").ready()
    directory = Path(tracer.mtracer("snap", running.pid).stdout.strip()).parent
    copy = shutil.copytree(directory, f"{directory}.kept")
    (directory / "log").unlink()
    tracer.case("family", "short_lives", dir="heap", disk="512K", children="all").ready().finish()
    running.finish()
    settle(folder)
    assert (folder / ".mtrace-pruned").exists() and (directory / "0001.snap").exists() and Path(copy, "0001.snap").exists()


def test_events_that_are_refused_cost_no_snapshot(tracer):
    earlier = tracer.case("family", "orphans", dir="heap", disk="128K", children="none").finish()
    tracer.case("family", "endless_events", dir="heap", disk="128K", events=1).finish()
    assert (tracer.folder / f"heap/mtrace.family.{earlier.pid}/exit.snap").exists()


def test_requested_snapshots_go_last_and_the_latest_never(tracer):
    master = tracer.case("family", "prefork", dir="heap", disk="256K", children="none").ready()
    for _ in range(60):
        directory = Path(tracer.mtracer("snap", master.pid).stdout.strip()).parent
        assert disk_use(tracer.folder / "heap") <= 256 << 10
    numbers = numbers_in(directory)
    assert 5 < len(numbers) < 30 and numbers == list(range(61 - len(numbers), 61))


def test_an_event_log_ends_at_half_the_disk_limit_and_says_so(tracer):
    directory = tracer.wait_for(tracer.case("family", "endless_events", disk="1M", events=1).finish(), "exit")
    assert 0 < (directory / "events.mtlog").stat().st_size <= 512 << 10
    assert "only half of MTRACE_DISK" in (directory / "log").read_text()
    assert not tracer.json("print", directory, "--at", "exit")["exact"] and tracer.json("print", directory)["exact"]


def test_a_stopped_collector_that_holds_the_ledger_keeps_no_other_waiting(tracer):
    (tracer.folder / "heap").mkdir()
    holder = tracer.start("flock", f"heap/.mtrace-disk.{os.geteuid()}", "sh", "-c", "echo ready; cat", LD_PRELOAD="").ready()
    process = tracer.case("family", "orphans", dir="heap", disk="1M").finish()
    assert (tracer.folder / f"heap/mtrace.family.{process.pid}/exit.snap").exists()
    holder.send_signal(signal.SIGTERM)
