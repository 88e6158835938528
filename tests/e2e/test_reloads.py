"""Plugins that bring their own allocator, and are loaded again and again."""

import os
import random
import shutil
import signal

import pytest
from harness import live, sh, until

pytestmark = pytest.mark.plain
LINKS = {"jemalloc": ("-DJEMALLOC", "-l:libjemalloc_pic.a", "-lm", "-Wl,--exclude-libs,ALL"), "mimalloc": ("-lmimalloc",)}
each_allocator = pytest.mark.parametrize("name", LINKS)


class Host:
    def __init__(self, tracer, name, **settings):
        self.tracer = tracer
        self.builds = [tracer.compile("reloaded.c", "-shared", "-fPIC", *shift, *LINKS[name], name="plugin.so") for shift in ((), ("-DSHIFT",))]
        self.process = tracer.case("reloads", "obeys", GLIBC_TUNABLES="glibc.rtld.optional_static_tls=8192", **settings).ready()
        self.pid = self.process.pid

    def do(self, *lines):
        for line in lines:
            self.process.stdin.write(f"{line}\n")
            self.process.stdin.flush()
            self.process.ready()

    def check_work(self):
        self.do("w")
        report = self.tracer.snap(self.pid)
        assert live(report, "plugin_work") == (1000 * 1000, 1000)
        assert [text for text in report.get("warnings", []) if "earlier blocks are unknown" not in text] == []
        self.do("f")


@each_allocator
@pytest.mark.parametrize("between", ["rebuilt", "moved", "same"])
def test_a_plugin_that_was_reloaded_during_a_detach_is_hooked_anew(tracer, name, between):
    host = Host(tracer, name, LD_PRELOAD="")
    host.do(f"o {host.builds[0]}")
    tracer.mtracer("attach", host.pid)
    host.check_work()
    tracer.mtracer("detach", host.pid)
    host.do("c", *"m" * (between == "moved"), f"o {host.builds[between == 'rebuilt']}")
    assert tracer.mtracer("attach", host.pid).stderr == ""
    host.check_work()
    host.do("c")
    assert tracer.mtracer("detach", host.pid).stderr == ""
    host.do(*"v" * (between == "moved"))
    host.process.finish()


@each_allocator
@pytest.mark.parametrize("is_preloaded", [False, True])
def test_it_stays_exact_through_200_reloads_mixed_with_attach_and_detach(tracer, name, is_preloaded):
    host = Host(tracer, name, **({} if is_preloaded else {"LD_PRELOAD": ""}))
    chooser, is_traced = random.Random(1), is_preloaded
    for number in range(200):
        # Hot reloading often gives each build a name of its own.
        host.do(f"o {shutil.copy(chooser.choice(host.builds), tracer.folder / f'plugin.{number % 24}.so')}")
        for step in ("while loaded", "while unloaded"):
            if number > 30 * is_preloaded and chooser.random() < 0.1:
                assert tracer.mtracer("detach" if is_traced else "attach", host.pid).stderr == ""
                is_traced = not is_traced
            if step == "while loaded":
                host.check_work() if is_traced else host.do("w", "f")
                host.do("c")
    host.process.finish()


@each_allocator
def test_attach_and_detach_race_with_reloads(tracer, name):
    host = Host(tracer, name, LD_PRELOAD="")
    host.do(f"r {host.builds[0]}")
    for command in ("attach", "detach") * 3 * int(os.environ.get("TEST_RACE_ROUNDS", 2)):
        tracer.mtracer(command, host.pid)
        host.do("m", "v")
    host.process.finish()


def linked_in(tracer):
    return tracer.start(tracer.compile("linked.cc", "-fno-allocation-dce", "-l:libjemalloc_pic.a"), "runs", LD_PRELOAD="").ready()


def signal_attach_before_its_last_step(tracer, process, number):
    steps = ("handle SIGINT SIGCONT nostop pass", "tbreak standstill_begin", "run", f"python import os; os.kill(gdb.selected_inferior().pid, {number})",
             "continue")
    sh("gdb", "-nx", "-batch", *(f"-ex={step}" for step in steps), "--args", tracer.build / "mtracer", "attach", process.pid, cwd=tracer.folder)


def test_an_attach_that_is_interrupted_is_whole(tracer):
    process = linked_in(tracer)
    signal_attach_before_its_last_step(tracer, process, signal.SIGINT.value)
    report = until(lambda: (found := tracer.snap(process))["totals"]["allocated_blocks"] > 1000 and found)
    assert len(report["warnings"]) == 1


def test_an_attach_that_is_killed_says_to_attach_again(tracer):
    process = linked_in(tracer)
    signal_attach_before_its_last_step(tracer, process, signal.SIGKILL.value)
    warnings = " ".join(tracer.snap(process)["warnings"])
    assert "attach again" in warnings and "shared library" not in warnings
    tracer.mtracer("detach", process.pid)
    tracer.mtracer("attach", process.pid)
    assert len(tracer.snap(process)["warnings"]) == 1
    process.finish()
