"""Optional: the cross build, under qemu-user. `tests/run-aarch64` sets it up."""

import os
import shutil
from pathlib import Path

import pytest
from harness import Tracer, functions, live, sh, under

BUILD = Path(os.environ.get("TEST_AARCH64_BUILD", ".")).resolve()
QEMU = ["qemu-aarch64", "-L", str(BUILD / "sysroot")]
pytestmark = pytest.mark.skipif("TEST_AARCH64_BUILD" not in os.environ, reason="optional: see tests/run-aarch64")


@pytest.fixture
def emulated(tmp_path, compile_program):
    """Scripts stand in for binfmt_misc, so that the shim can start an aarch64 collector."""
    for name in ("mtracer", "mtrace-collector"):
        (tmp_path / name).write_text(f'#!/bin/sh\nexec {" ".join(QEMU)} {BUILD / name} "$@"\n')
        (tmp_path / name).chmod(0o755)
    shim = shutil.copy(BUILD / "libmtrace.so", tmp_path)
    tracer = Tracer(tmp_path, tmp_path, compile_program)
    program = compile_program("calls.c", "-fno-ipa-icf", compiler="aarch64-linux-gnu-gcc")
    assert "AArch64" in sh("readelf", "-h", program).stdout
    yield tracer, lambda *words, program=program: tracer.start(*QEMU, "-E", f"LD_PRELOAD={shim}", program, *words, LD_PRELOAD="")
    tracer.close()


def test_known_sizes_diff_exactly_with_whole_stacks(emulated):
    tracer, start = emulated
    diff = tracer.json("diff", tracer.directory(start("known_sizes").finish()))
    assert (live(diff, "after"), live(diff, "before")) == ((7007, 7), (-300, -3))
    assert functions(diff["stacks"][0])[:3] == ["after", "known_sizes", "main"]


def test_threads_that_trade_blocks_end_exact(emulated):
    tracer, start = emulated
    process = start("trading_threads", 1)
    report = tracer.exact_exit(process)
    figures = ("live_bytes", "live_blocks", "allocated_bytes", "allocated_blocks")
    assert [under(report, "trader", figure) for figure in figures] == list(map(int, process.output.split()))


def test_a_handler_inside_libunwind_is_recorded_or_admitted(emulated, compile_program):
    tracer, start = emulated
    process = start("timer", program=compile_program("handlers.c", "-fno-ipa-icf", compiler="aarch64-linux-gnu-gcc")).finish()
    report = tracer.snapshot(process)
    recorded = under(report, "after", "allocated_blocks") + under(report, "after", "freed_blocks")
    assert recorded + report["lost_events"] == 2 * int(process.output.split()[1])
    assert report["exact"] == (report["lost_events"] == 0)
