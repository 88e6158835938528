"""Control without signals, unattended runs, and a collector that trusts no ring."""

import os
import pty
import re
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest
from harness import ROOT, children_of, is_finished, needs_root, under, until

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}


def test_ps_and_snap(tracer):
    process = tracer.case("processes", "grows_on_request", 1).ready()
    row = tracer.listed(process)
    assert (row["live_bytes"], Path(row["directory"])) == (1 << 20, tracer.directory(process))
    assert row["directory"] in tracer.mtracer("ps").stdout
    assert tracer.mtracer("snap", process.pid, "--label", "warm").stdout == f"{row['directory']}/0001.massif\n"
    assert under(tracer.json("print", row["directory"], "warm"), "after") == 1 << 20


def test_a_directory_that_was_removed_comes_back(tracer):
    process = tracer.case("processes", "grows_on_request", 1).ready()
    shutil.rmtree(tracer.directory(process))
    assert under(tracer.snap(process), "after") == 1 << 20


@pytest.mark.plain
def test_snap_tree_takes_every_descendant(tracer):
    process = tracer.start("bash", "-c", "(echo ready; read) <&0 & echo ready; read").ready().ready()
    child = children_of(process.pid)[0]
    until(lambda: tracer.listed(child))
    paths = tracer.mtracer("snap", "--tree", process.pid).stdout.splitlines()
    assert [tracer.json("print", path)["pid"] for path in paths] == [process.pid, child]


@pytest.mark.plain
def test_snap_tree_takes_a_daemon_that_has_left_its_parent(tracer):
    process = tracer.start("bash", "-c", "exec 3<&0; ((echo ready; echo $BASHPID; read) <&3 &); read").ready()
    daemon = int(process.stdout.readline())
    until(lambda: tracer.listed(daemon) and not children_of(process.pid))
    assert daemon in [tracer.json("print", path)["pid"] for path in tracer.mtracer("snap", "--tree", process.pid).stdout.splitlines()]


def test_snap_does_not_cut_a_poll_short(tracer):
    process = tracer.case("processes", "sleeps").ready()
    until(lambda: "(sleeping)" in Path(f"/proc/{process.pid}/status").read_text())
    assert tracer.snap(process)["name"] == "0001"
    process.go().finish()


def test_snap_takes_the_pid_of_mtracer_run(tracer):
    process = tracer.start(tracer.build / "mtracer", "run", tracer.compile("calls.c"), "wait_then_allocate", LD_PRELOAD="").ready()
    assert [tracer.snap(process)["pid"]] == children_of(process.pid)


def test_an_untraced_pid_gets_an_error_and_no_signal(tracer):
    process = tracer.case("calls", "wait_then_allocate", LD_PRELOAD="").ready()
    assert "is not traced" in tracer.mtracer("snap", process.pid, status=2).stderr
    process.finish()
    assert "no process" in tracer.mtracer("snap", process.pid, status=2).stderr


@needs_root
def test_the_socket_admits_only_its_own_user_and_root(public_tracer):
    tracer = public_tracer
    roots = tracer.case("calls", "wait_then_allocate").ready()
    assert "permission denied" in tracer.mtracer("snap", roots.pid, status=2, **NOBODY).stderr
    assert str(roots.pid) not in tracer.mtracer("ps", **NOBODY).stdout
    nobodys = tracer.case("calls", "wait_then_allocate", preexec_fn=lambda: os.setuid(65534)).ready()
    assert tracer.mtracer("snap", nobodys.pid, **NOBODY).stdout and tracer.snap(nobodys)["name"] == "0002"


def test_timed_snapshots_are_thinned_evenly_and_requested_ones_stay(tracer):
    process = tracer.case("calls", "wait_then_allocate", every="20ms", keep=6).ready()
    requested = [tracer.snap(process)["name"] for _ in range(3)]
    until(lambda: any(int(path.stem) >= 60 for path in tracer.directory(process).glob("0*.snap")))
    rows = tracer.json("list", tracer.directory(process.finish()))["snapshots"]
    timed = [int(row["name"]) for row in rows if row["name"].isdigit() and row["name"] not in requested]
    assert set(requested) <= {row["name"] for row in rows} and len(timed) == 6
    assert timed[0] <= 4 and sum(15 < number < timed[-1] - 8 for number in timed) >= 1


@pytest.mark.parametrize("growth, expected", [("3M", [3, 6, 9]), ("100%", [1, 2, 4, 8])])
def test_snapshots_by_growth(tracer, growth, expected):
    process = tracer.case("processes", "grows_on_request", 10, growth=growth)
    for size in range(1, 11):
        process.ready()
        if size in expected:
            tracer.wait_for(process, f"{expected.index(size) + 1:04}")
        process.go()
    rows = tracer.json("list", tracer.directory(process.finish()))["snapshots"]
    assert [row["live_bytes"] >> 20 for row in rows if row["name"].isdigit()] == expected


def test_growth_is_still_seen_after_a_larger_spike(tracer):
    process = tracer.case("processes", "spike_then_leak", growth="10M").ready()
    tracer.wait_for(process, "0001")
    assert tracer.listed(process.go().ready())["live_bytes"] == 0
    assert under(tracer.snapshot(process.go().ready(), "0002"), "after") == 20 << 20


def test_readers_bear_with_snapshots_that_are_thinned_out_meanwhile(tracer):
    process = tracer.case("stacks", "busy", every="10ms", keep=10).ready()
    directory = tracer.directory(process)
    until(lambda: any(int(path.stem) > 10 for path in directory.glob("0*.snap")))
    for _ in range(20):
        assert "snapshots have new names" in tracer.mtracer("symbolize", directory).stdout
        assert tracer.json("trend", directory)["format"] == 1
        tracer.mtracer("html", directory, "-o", "page.html")


@pytest.mark.plain
@pytest.mark.parametrize("command", ["diff", "html"])
def test_the_newest_snapshots_may_be_thinned_out_just_after_they_were_listed(tracer, command):
    directory = tracer.directory(tracer.case("calls", "known_sizes").finish())
    expected = tracer.mtracer(command, directory).stdout
    found = tracer.interrupted_mtracer("source_load", f"rm {directory}/000*", command, directory).stdout
    assert not list(directory.glob("000*")) and expected and expected in found


@pytest.mark.alone
def test_an_idle_program_wakes_its_collector_about_once_a_second(tracer):
    process = tracer.case("processes", "grows_on_request", 1).ready()
    tasks = Path(f"/proc/{tracer.listed(process)['collector_pid']}/task")
    tracer.wait_for(process, "checkpoint")

    def wakeups():
        return sum(int(re.search(r"\nvoluntary\S+\s+(\d+)", (t / "status").read_text())[1]) for t in tasks.iterdir())

    before, start = wakeups(), time.monotonic()
    time.sleep(2)
    assert wakeups() - before <= 2 * (time.monotonic() - start) + 6


@pytest.mark.parametrize("quiet", ["0", "1"])
def test_a_terminal_gets_one_line_for_each_snapshot(tracer, quiet):
    ours, theirs = pty.openpty()
    environment = tracer.environment(LD_PRELOAD=tracer.build / "libmtrace.so", quiet=quiet)
    subprocess.run([tracer.compile("calls.c"), "known_sizes"], stderr=theirs, env=environment, cwd=tracer.folder, check=True)
    os.write(theirs, b"end\n")
    text = ""
    while "end" not in text.split():
        text += os.read(ours, 4096).decode()
    assert re.findall(r"mtrace: .*/(\w+).massif", text) == ([] if quiet == "1" else ["0001", "0002", "exit"])


def forge(tracer, *case):
    return tracer.start(tracer.compile("forged.c", "-I", ROOT / "lib"), *case)


@pytest.mark.parametrize("seed", range(24))
def test_garbage_in_shared_memory_ends_in_a_snapshot_that_says_so(tracer, seed):
    process = forge(tracer, "scribbles", seed).ready()
    assert not tracer.snap(process)["exact"]
    report = tracer.snapshot(process.finish())
    assert "incomplete" in report["warnings"][0] and report["lost_events"] > 0
    until(lambda: is_finished(tracer.directory(process)))


def test_a_stray_detach_record_counts_as_garbage(tracer):
    process = forge(tracer, "detach").ready()
    report = tracer.snap(process)
    assert not report["exact"] and "incomplete" in report["warnings"][0]
    assert "an impossible detach" in (tracer.directory(process) / "log").read_text()


def test_a_stray_pause_counts_as_garbage(tracer):
    report = tracer.snap(forge(tracer, "stray_pause").ready())
    assert not report["exact"] and "a pause that nobody asked for" in report["warnings"][0]


def test_a_link_planted_in_the_directory_is_not_followed(tracer):
    process = tracer.case("calls", "wait_then_allocate").ready()
    victim, directory = tracer.folder / "victim", tracer.directory(process)
    victim.write_text("mine")
    for name in ("0001.snap", f".0001.massif.{tracer.listed(process)['collector_pid']}.tmp"):
        (directory / name).symlink_to(victim)
    process.send_signal(signal.SIGUSR1)
    assert tracer.snapshot(process, "0001") and victim.read_text() == "mine"
