"""Sandboxes, resource limits and disks without room."""

import resource

import pytest
from harness import sh, skip_without, under

pytestmark = pytest.mark.plain


def limit(name, value):
    return lambda: resource.setrlimit(name, (value, value))


@pytest.mark.parametrize("case, preexec", [
    ("sandboxed", None), ("address_space_runs_out", None), ("sandboxed", limit(resource.RLIMIT_AS, 100 << 20))],
    ids=["seccomp", "lowered", "low_at_start"])
def test_a_known_thread_stays_exact_in_a_tight_spot(tracer, case, preexec):
    process = tracer.case("confined", case, preexec_fn=preexec).finish()
    report = tracer.json("print", tracer.directory(process), "--depth", 1)
    assert report["exact"] and under(report, "during", "freed_blocks") == 200000 and under(report, "after") == 5


def test_a_collector_survives_a_filter_that_forbids_choosing_cores(tracer):
    process = tracer.case("confined", "filtered", "no_affinity", tracer.compile("many_stacks.c"), "some_thousands", only="many_stacks")
    assert tracer.snapshot(process.finish())["totals"]["live_blocks"] == 3000


def test_a_sandbox_that_forbids_prctl_may_start_threads_and_fork(tracer):
    tracer.exact_exit(tracer.case("confined", "forbids_prctl", children="all"))
    assert [under(tracer.snapshot(directory), "during") for directory in tracer.directories(least=2)] == [30, 30]


def test_a_sandboxed_program_with_one_thread_keeps_libunwind_in_its_child(tracer):
    process = tracer.case("confined", "forks_without_stat", children="all", unwind="verify").finish()
    [child] = tracer.descendants(process)
    assert under(child, "during") == 30 and child["verified_stacks"] == 1


def test_a_thread_that_gets_no_ring_is_counted_as_lost(tracer):
    process = tracer.case("confined", "address_space_runs_out", "with_thread").finish()
    report = tracer.json("print", tracer.directory(process), "--depth", 1)
    assert not report["exact"] and report["lost_events"] >= 2


def test_a_low_file_size_limit_is_shown_to_whoever_asks(tracer):
    process = tracer.case("calls", "wait_then_allocate",
                          preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, -1))).ready()
    assert "File too large" in tracer.mtracer("snap", process.pid, status=2).stderr
    resource.prlimit(tracer.listed(process)["collector_pid"], resource.RLIMIT_FSIZE, (-1, -1))
    assert under(tracer.exact_exit(process), "during") == 4242 and tracer.snapshot(process, "peak")


def test_an_unwritable_directory_works_once_it_is_mended(tracer):
    (tracer.folder / "out").touch()
    process = tracer.case("calls", "wait_then_allocate", dir="out").ready()
    assert "Not a directory" in tracer.mtracer("snap", process.pid, status=2).stderr
    (tracer.folder / "out").unlink()
    assert tracer.snap(process)["pid"] == process.pid
    assert "cannot create" in process.finish().errors


def test_a_full_disk_works_once_there_is_room(tracer):
    skip_without("unshare", "-Urm", "true")
    script = f"""mkdir disk; mount -t tmpfs -o size=256k none disk; mkfifo in out
        MTRACE_DIR=disk LD_PRELOAD={tracer.build}/libmtrace.so {tracer.compile('calls.c')} wait_then_allocate <in >out &
        exec 3>in; read line <out; cat /dev/zero >disk/filler 2>/dev/null
        {tracer.build}/mtracer snap $! 2>&1; rm disk/filler; {tracer.build}/mtracer snap $!; echo >&3; wait $!"""
    failure, success = sh("unshare", "-Urm", "sh", "-c", script, cwd=tracer.folder).stdout.splitlines()
    assert "No space left" in failure and success.endswith("0002.massif")
