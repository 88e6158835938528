"""The event log."""

import json
import os
import signal
import subprocess

import pytest
from harness import FIXTURES, PAGE_FIGURES, WORKLOADS, functions, until


def events(tracer, source, *options, **keywords):
    return [json.loads(line) for line in tracer.mtracer("events", source, "--json", *options, **keywords).stdout.splitlines()]


def essence(report):
    """An event log has no pages."""
    def logged(figures):
        return {key: value for key, value in figures.items() if key not in (*PAGE_FIGURES, "pinned_bytes", "live_bytes_error")}

    stacks = [logged(stack) for stack in report["stacks"] if stack["allocated_blocks"] or stack.get("mapped_bytes") or "heap" in stack]
    return logged(report["totals"]), report["peak_bytes"], report["memory"]["mapped_bytes"], sorted(json.dumps(stack) for stack in stacks)


RUNS = {
    "lua": lambda tracer: tracer.start("lua5.4", "-e", "t = {} for i = 1, 3e5 do t[i % 5000] = {tostring(i)} end", events=1),
    "sampled": lambda tracer: tracer.start("perl", WORKLOADS / "words.pl", events=1, sample="4K"),
    "mappings": lambda tracer: tracer.case("memory", "mappings", events=1),
    "named heaps": lambda tracer: tracer.case("live", "api", events=1),
    "threads": lambda tracer: tracer.case("leaks", "moving", events=1).ready(),
    "slow exit": lambda tracer: tracer.case("leaks", "exits_slowly", events=1),
    "fork": lambda tracer: tracer.start("perl", "-e", "@a = map { [$_] } 1..5000; if (fork) { wait } else { @a = ([]) x 9 }", events=1, children="all"),
}


@pytest.mark.plain
@pytest.mark.parametrize("name", RUNS)
def test_a_replay_gives_the_exit_snapshot(tracer, name):
    RUNS[name](tracer).finish()
    count = 1 + (name == "fork")
    assert len(tracer.directories(least=count)) == count
    for directory in tracer.directories():
        assert essence(tracer.json("print", directory, "--at", "exit")) == essence(tracer.json("print", directory, "exit"))


def test_any_moment_can_be_rebuilt_and_events_filtered(tracer):
    process = tracer.case("live", "steps", events=1).ready()
    middle = tracer.snap(process.go().ready())
    directory = tracer.directory(process.go().ready().go().finish())
    assert essence(tracer.json("print", directory, "--at", f"{middle['time_ms']}ms")) == essence(middle)

    def listed(*options):
        return [(event["event"], event["size"], functions(event)[0]) for event in events(tracer, directory, *options)]

    everything = [("alloc", 100, "before"), ("free", 100, "before"), ("alloc", 20, "during"), ("free", 20, "during"), ("alloc", 3, "after")]
    assert listed() == listed("--thread", process.pid) == listed("--thread", "live") == everything and not listed("--thread", 1)
    assert listed("--to", f"{middle['time_ms']}ms") == everything[:3] and listed("--from", f"{middle['time_ms'] + 1}ms") == everything[3:]
    assert listed("--min-size", 4, "--max-size", 99) == listed("--function", "during") == everything[2:4]
    assert listed("--never-freed") == everything[4:]
    assert "3  after (cases.h" in tracer.mtracer("events", directory).stdout.splitlines()[-1]


def test_follow_keeps_up_and_ends_with_the_process(tracer):
    process = tracer.case("live", "steps", events=1).ready()
    until((tracer.directory(process) / "events.mtlog").exists)
    with subprocess.Popen([tracer.build / "mtracer", "events", "--follow", "--json", tracer.directory(process)], stdout=subprocess.PIPE) as follower:
        assert json.loads(follower.stdout.readline())["size"] == 100
        process.go().ready().go().ready().go().finish()
        assert len(follower.stdout.readlines()) == 4
    assert follower.returncode == 0


def test_a_log_reads_up_to_its_last_whole_chunk(tracer):
    process = tracer.case("live", "steps", events=1).ready()
    log = tracer.directory(process) / "events.mtlog"
    until(lambda: log.exists() and events(tracer, log))
    os.kill(tracer.listed(process)["collector_pid"], signal.SIGKILL)
    whole = log.read_bytes()
    log.write_bytes(whole + whole[12:50])
    report = until(lambda: (found := tracer.json("print", log, "--at", "exit")) and "was killed" in found["warnings"][0] and found)
    assert report["totals"]["live_bytes"] == 100
    log.write_bytes(whole[:-1] + bytes([whole[-1] ^ 1]))
    assert "the chunk at byte" in tracer.mtracer("events", log, status=2).stderr
    log.unlink()
    assert "MTRACE_EVENTS=1" in tracer.mtracer("events", log.parent, status=2).stderr


def test_format_1_still_opens(tracer):
    assert tracer.json("print", FIXTURES / "format-1.mtlog", "--at", "exit")["totals"]["live_bytes"] == 103
    assert [event["event"] for event in events(tracer, FIXTURES / "format-1.mtlog")].count("heap_alloc") == 4
    snapshot = tracer.json("print", FIXTURES / "format-1-heaps.snap")
    assert essence(snapshot)[:2] == essence(tracer.json("print", FIXTURES / "format-1.mtlog", "--at", "exit"))[:2]


def test_a_folder_of_one_process_stands_for_its_directory(tracer):
    first = tracer.start("perl", "-e", "1", events=1).finish()
    directory = tracer.wait_for(first, "exit")
    assert events(tracer, directory.parent) == events(tracer, directory) != []
    assert essence(tracer.json("print", directory.parent, "--at", "exit")) == essence(tracer.json("print", directory, "--at", "exit"))
    tracer.wait_for(tracer.start("perl", "-e", "1", events=1).finish(), "exit")
    assert "the directories of 2 processes: name one" in tracer.mtracer("events", directory.parent, status=2).stderr
