"""--fail-over never passes figures that are incomplete against the user's will."""

import os
import shlex
import signal

import pytest
from harness import is_finished, sh, skip_without, under, until

GATE = ("--fail-over", "1G")
WRAPPERS = {"alone": "exec {}", "behind_a_shell": "{}; exec true"}
wrapped = pytest.mark.parametrize("wrapper", WRAPPERS.values(), ids=WRAPPERS)


def run(tracer, script, *options, **checks):
    return tracer.mtracer("run", *options, "sh", "-c", script, **checks).stderr


@wrapped
def test_an_unseen_allocator(tracer, wrapper):
    script = wrapper.format(tracer.compile("own_allocator.c"))
    assert "cannot pass, as the figures in mtrace.own_allocator" in run(tracer, script, *GATE, status=125)
    run(tracer, script, *GATE, "--allow-incomplete")
    directory = tracer.directories("own_allocator.*")[0]
    for command in (("print", directory), ("diff", directory, "peak", "exit"), ("print", directory / "exit.massif", "--json")):
        assert "malloc of its own" in tracer.mtracer(*command, *GATE, status=2).stderr
        tracer.mtracer(*command, *GATE, "--allow-incomplete")


def test_a_program_that_becomes_an_untraced_one(tracer):
    assert "executed a program that is not traced" in tracer.mtracer("run", *GATE, "env", "-i", "/bin/true", status=125).stderr


def test_over_the_limit_outranks_incomplete(tracer):
    script = f"{tracer.compile('own_allocator.c')}; {tracer.compile('inlines.c')}; exec true"
    assert "5,000, which is over 4,096" in run(tracer, script, "--fail-over", "4K", "--only", "[oi]*", status=1)


@wrapped
def test_a_killed_collector(tracer, wrapper):
    script = wrapper.format(f"{tracer.compile('unseen.c')} holds_much")
    runner = tracer.start(tracer.build / "mtracer", "run", *GATE, "sh", "-c", script, LD_PRELOAD="").ready()
    directory = until(lambda: tracer.directories("unseen.*"))[0]
    tracer.wait_for(directory, "checkpoint")
    pid = tracer.json("print", directory)["pid"]
    assert "only a checkpoint" in tracer.mtracer("print", directory, *GATE, status=2).stderr
    tracer.mtracer("print", directory, "checkpoint", *GATE)
    os.kill(tracer.listed(pid)["collector_pid"], signal.SIGKILL)
    until(lambda: is_finished(directory))
    assert "incomplete" in runner.go().finish(125).errors
    assert not tracer.json("print", directory)["exact"] and not tracer.json("print", directory, "peak")["exact"]
    tracer.mtracer("print", directory, "checkpoint", *GATE, status=2)


def test_a_descendant_that_meets_a_full_disk(tracer):
    skip_without("unshare", "-Urm", "true")
    inner = f"cat /dev/zero >disk/all; {tracer.compile('inlines.c')}; rm disk/all; exec true"
    script = f"mkdir disk; mount -t tmpfs -o size=1m none disk; {tracer.build}/mtracer run --dir disk --fail-over 1G sh -c {shlex.quote(inner)}"
    result = sh("unshare", "-Urm", "sh", "-c", script, cwd=tracer.folder, check=False)
    assert result.returncode == 125 and "cannot pass" in result.stderr


@pytest.mark.plain
def test_a_strangers_frozen_collector_holds_up_neither_a_gate_nor_a_familys_snapshot(public_tracer):
    skip_without("unshare", "-Urpfn", "--mount-proc", "true")  # apart, so that it slows no other test
    tracer = public_tracer
    script = f"""PATH={tracer.build}:$PATH; export MTRACE_QUIET=1
        for n in 1 2; do LD_PRELOAD={tracer.build}/libmtrace.so sleep 1000 & pids="$pids $!"; done; set -- $pids
        until mtracer snap $1 && mtracer snap $2; do sleep 0.05; done >/dev/null 2>&1
        collector=$(mtracer ps --json | sed -n "s/.*\\"pid\\": $1,.*collector_pid\\": \\([0-9]*\\).*/\\1/p")
        gdb -nx -batch -p $collector -ex "shell mtracer run --fail-over 1G true && mtracer snap --tree $2" """
    assert "0002.massif" in sh("unshare", "-Urpfn", "--mount-proc", "sh", "-ec", script, cwd=tracer.folder).stdout


@pytest.mark.plain
def test_descendants_that_are_killed_or_still_run(tracer):
    program, leak_gate = tracer.compile("leaks.c"), ("--leaks", "--fail-over", 0, "--only", "[lts][erl]*")
    assert "killed before it could be scanned" in run(tracer, "sleep 100 & until grep -q sleep /proc/$!/comm; do :; done; sleep 0.5; kill -9 $!; exec true",
                                                      "--leaks", *GATE, status=125)
    os.mkfifo(tracer.folder / "in")
    gate = os.open(tracer.folder / "in", os.O_RDWR)
    try:
        script = f"{program} kinds <in >out 2>&1 & until [ -s out ]; do :; done; exec true"
        assert "unreachable 301.4 kB" in run(tracer, script, *leak_gate, status=1)
    finally:
        os.write(gate, b"\n")
        os.close(gate)


@pytest.mark.parametrize("choice", [("--sample", "4K"), ("--paused",)], ids=str)
def test_what_the_user_chose_is_judged_as_it_is(tracer, choice):
    tracer.mtracer("run", *GATE, *choice, tracer.compile("inlines.c"))
    assert not tracer.json("print", tracer.directories()[0], *GATE)["exact"]


def test_glibs_slices_are_admitted(tracer):
    program, gate = tracer.compile("unseen.c"), ("run", "--leaks", "--fail-over", "40K")
    assert "unreachable 48.0 kB (1,000 blocks)" in tracer.mtracer(*gate, program, "slices", env={"G_SLICE": "always-malloc"}, status=1).stderr
    assert under(tracer.json("leaks", tracer.directories()[0]), "culprit", "unreachable_bytes") == 48000
    if not sh("pkg-config", "--atleast-version=2.76", "glib-2.0", check=False).returncode:
        pytest.skip("this GLib has no slice allocator")
    assert "G_SLICE=always-malloc" in tracer.mtracer(*gate, program, "slices", status=125).stderr


@pytest.mark.parametrize("then,status", [("exit", 0), ("kill", -9), ("close", 0), ("wait", 0)])
def test_a_second_libc_is_admitted_in_every_snapshot(tracer, then, status):
    process = tracer.case("unseen", "second_libc", tracer.compile("plugin.c", "-shared", "-fPIC", name="plugin.so"), then)
    if then == "wait":
        assert "dlmopen" in tracer.mtracer("top", process.ready().pid, "--count", 1).stdout
    process.finish(status)
    for name in ("exit", "peak"):
        assert "dlmopen" in str(tracer.snapshot(process, name)["warnings"])


def test_a_focus_that_matches_nothing_says_so(tracer):
    directory = tracer.directory(tracer.case("calls", "known_sizes").finish())
    for layout in ((), ("--tree",)):
        text = tracer.mtracer("diff", directory, 1, "exit", "--focus", "no_such_name", *layout).stdout
        assert "nothing matched --focus" in text and "no path changed" not in text
    assert "matches no function" in str(tracer.json("print", directory, "--focus", "no_such_name")["notes"])
    assert "matche" not in tracer.mtracer("diff", directory, "exit", "exit", "--focus", "during").stdout
