"""One build under the loaders and libcs of RHEL 7, 8 and 9, from conda-forge's sysroots."""

import os
import re
import signal
from pathlib import Path

import pytest
from harness import PLAIN_BUILD, ROOT, functions, live, sh, under

pytestmark = [pytest.mark.skipif(os.uname().machine != "x86_64", reason="the sysroots are for x86-64")]
each_glibc = pytest.mark.parametrize(
    "version", [pytest.param(version, marks=pytest.mark.xdist_group(f"glibc{version}")) for version in ("2.17", "2.28", "2.34")])


@pytest.fixture
def sysroot(conda, version):
    return conda(f"sysroot_linux-64={version}") / "x86_64-conda-linux-gnu/sysroot"


@pytest.fixture
def build(tracer, sysroot):
    def compile_for_it(source, *flags, **options):
        return tracer.compile(source, f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", f"-L{sysroot}/lib64", "-static-libgcc", "-ldl",
                              f"-Wl,--dynamic-linker={sysroot}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{sysroot}/lib64", *flags, **options)
    return compile_for_it


def test_the_shim_asks_for_nothing_newer_than_2_17():
    versions = re.findall(r"GLIBC_([\d.]+)", sh("objdump", "-p", PLAIN_BUILD / "libmtrace.so").stdout)
    assert max(tuple(map(int, version.split("."))) for version in versions) == (2, 17)


@each_glibc
@pytest.mark.plain
def test_the_main_job_a_fork_and_leaks(tracer, build, sysroot):
    process = tracer.start(build("portable.c"), "service", children="all", unwind="fast").ready()
    process.send_signal(signal.SIGUSR1)
    directory = tracer.wait_for(process, "0001")
    process.stdin.write("f")
    process.go().ready().go().ready().send_signal(signal.SIGUSR1)
    change = tracer.json("diff", tracer.wait_for(directory, "0002"))
    assert (live(change, "during"), live(change, "after"), live(change, "lost")) == ((2000, 2), (60, 2), (1200, 6))
    assert f"{sysroot}/lib64/libc" in Path(f"/proc/{process.pid}/maps").read_text()
    assert tracer.json("leaks", process.pid)["totals"]["unreachable_bytes"] == 1200
    report = tracer.exact_exit(process)
    assert not under(report, "dlsym") and not any(stack.get("truncated") for stack in report["stacks"])
    assert all(stack["frames"][0]["line"] and "main" in functions(stack) for stack in report["stacks"] if "lost" in functions(stack))
    child, = tracer.descendants(process)
    assert child["exact"] and (under(child, "in_child"), under(child, "during"), under(child, "before")) == (55, 1000, 77)


@each_glibc
def test_the_message_of_a_failed_dlopen_is_not_lost(tracer, build):
    report = tracer.exact_exit(tracer.start(build("portable.c"), "probes_for_plugin", leaks=1))
    assert under(report, "probes_for_plugin") > 0 and report["totals"]["unreachable_bytes"] == 0


@each_glibc
def test_plugins_that_are_unloaded_keep_their_names(tracer, build):
    plugins = [build("plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DSIZE={size}") for name, size in (("first", 1000), ("other", 3000))]
    report = tracer.exact_exit(tracer.start(build("portable.c"), "plugins", *plugins))
    assert (live(report, "first"), live(report, "other")) == ((50000, 50), (150000, 50))
    assert under(report, "main") >= 200000 and under(report, "before") == 0


@each_glibc
def test_attach_leaks_and_detach(tracer, build):
    process = tracer.start(build("portable.c"), "service", LD_PRELOAD="").ready().go().ready()
    assert tracer.json("inspect", process.pid, "--dir", "inspected")["totals"]["live_blocks"] >= 6
    for _ in range(2):
        tracer.mtracer("attach", process.pid)
        report = tracer.snap(process.go().ready())
        assert (live(report, "during"), live(report, "after"), live(report, "lost")) == ((1000, 1), (30, 1), (600, 3))
        assert under(tracer.json("leaks", process.pid), "lost", "unreachable_bytes") == 600
        tracer.mtracer("detach", process.pid)
    assert process.finish().errors == ""


@each_glibc
def test_attach_to_a_program_that_has_libc_alone(tracer, sysroot):
    (tracer.folder / "plain.c").write_text(
        '#include <stdlib.h>\n#include <unistd.h>\nint main(void) { char c; while (write(1, "ready\\n", 6) && read(0, &c, 1) > 0 && malloc(123)); }\n')
    sh("gcc", "-g", "plain.c", "-o", "plain", f"--sysroot={sysroot}", f"-B{sysroot}/usr/lib64", "-static-libgcc",
       f"-Wl,--dynamic-linker={sysroot}/lib64/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{sysroot}/lib64", cwd=tracer.folder)
    process = tracer.start("./plain", LD_PRELOAD="").ready()
    tracer.mtracer("attach", process.pid)
    assert live(tracer.snapshot(process.go().ready().finish()), "main") == (123, 1)


@pytest.mark.xdist_group("glibc2.34")
@pytest.mark.parametrize("version", ["2.34"])
def test_the_shim_compiles_against_older_headers(sysroot):
    sources = [path for path in (ROOT / "preload").rglob("*.c") if not path.stem.endswith(("_stub", "_aarch64"))]
    names = ("PROCESSOR_NAME", "PROTOCOL_ID", "COLLECTOR_FROM_LIBDIR")
    sh("gcc", f"--sysroot={sysroot}", "-idirafter", "/usr/include", "-fsyntax-only", "-Wall", "-Werror", "-D_GNU_SOURCE",
       *(f'-D{name}=""' for name in names), f"-I{ROOT}", f"-I{ROOT}/lib",
       *sources, *(ROOT / "lib/protocol").glob("*.c"))


def test_below_the_lowest_kernel_the_program_runs_untraced_and_is_told_why(tracer):
    program = tracer.compile("calls.c")
    process = tracer.case("confined", "filtered", "old_kernel", program, "wait_then_allocate", only="calls").ready().go().finish()
    assert "Linux 5.3" in process.errors and "runs untraced" in process.errors and not tracer.directories()
