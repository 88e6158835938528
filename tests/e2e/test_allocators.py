"""Allocators that are linked in, and the further functions of shared ones."""

import os
import re
import shutil
from pathlib import Path

import pytest

from harness import functions, live, sh, under, until
from servers import Redis

pytestmark = pytest.mark.plain
KEPT = (1000 * (100 + 200 + 3000 + 64 + 40 + 512), 6000)
STATIC = {"jemalloc": ("-l:libjemalloc_pic.a",), "tcmalloc": ("-l:libtcmalloc_minimal.a",)}
each_static = pytest.mark.parametrize("name", STATIC)


def linked(tracer, name, *flags):
    return tracer.compile("linked.cc", "-fno-allocation-dce", *STATIC[name], *flags)


def code_of(pid):
    lines = [line.split() for line in Path(f"/proc/{pid}/maps").read_text().splitlines()]
    ranges = [[int(end, 16) for end in line[0].split("-")] for line in lines if line[1] == "r-xp" and line[-1].endswith("/linked")]
    with open(f"/proc/{pid}/mem", "rb") as memory:
        return b"".join(os.pread(memory.fileno(), end - start, start) for start, end in ranges)


@each_static
@pytest.mark.parametrize("mode", ["plain", "trades", "throws", "forks"])
def test_known_sizes_are_exact_to_the_byte(tracer, name, mode):
    process = tracer.start(linked(tracer, name), mode, children="all")
    for report in (tracer.exact_exit(process), *tracer.descendants(process, least=mode == "forks")):
        assert report["exact"] and report["unknown_frees"] == 0 and live(report, "keep_blocks") == KEPT
        assert under(report, "keep_blocks", "allocated_blocks") == 10000
        assert live(report, "trade") == ((256 * 300, 256) if mode == "trades" else (0, 0))
        assert under(report, "trade", "allocated_blocks") == (8 * 50000 * 3 if mode == "trades" else 0)
        assert live(report, "fail_and_recover") == ((55, 1) if mode == "throws" else (0, 0))
        assert under(report, "allocate_in_handler", "allocated_bytes") == (640 if mode == "throws" else 0)
        assert report["memory"]["mapped_bytes"] == 0
    assert len(tracer.directories()) == 1 + (mode == "forks")


@each_static
def test_scans_sampling_and_the_division_of_rss_work_on_top(tracer, name):
    process = tracer.start(linked(tracer, name), "waits").ready().go().ready()
    report = tracer.json("holders", process.pid)
    assert sum(row["live_blocks"] for row in report["holders"] if row["root"]["name"] == "kept") == 5000
    assert 97 <= under(report, "lose_blocks", "unreachable_blocks") <= 100 and under(report, "keep_blocks", "unreachable_blocks") == 0
    memory = report["memory"]
    assert memory["heap_resident_bytes"] > 1e6 and memory["other_bytes"] < memory["rss_bytes"] / 5 and "arenas" not in memory
    sampled = tracer.snapshot(tracer.start(linked(tracer, name), "plain", sample="4K", seed=1).finish())
    assert 0.85 < under(sampled, "keep_blocks") / KEPT[0] < 1.15


@each_static
def test_attach_hooks_it_under_busy_threads_and_detach_restores_the_code(tracer, name):
    process = tracer.start(linked(tracer, name), "runs", LD_PRELOAD="").ready()
    code = code_of(process.pid)
    for _ in range(int(os.environ.get("TEST_RACE_ROUNDS", 4))):
        assert tracer.mtracer("attach", process.pid).stderr == "" and code_of(process.pid) != code
        report = until(lambda: (found := tracer.snap(process))["totals"]["allocated_blocks"] > 1000 and found)
        assert len(report["warnings"]) == 1 and report["totals"]["live_blocks"] <= 256 + 8 * 2
        assert tracer.mtracer("detach", process.pid).stderr == "" and code_of(process.pid) == code
    directory = Path(tracer.mtracer("attach", process.pid).stdout.split()[-1])
    process.finish()
    assert live(tracer.snapshot(directory), "keep_blocks") == KEPT


@each_static
@pytest.mark.parametrize("flags, settings, cause", [(("-s",), {}, "its symbols are stripped"), ((), {"patch": 0}, "MTRACE_PATCH is 0")])
def test_an_allocator_that_is_not_hooked_is_never_silent(tracer, name, flags, settings, cause):
    process = tracer.start(linked(tracer, name, *flags), "plain", **settings).finish()
    report = tracer.snapshot(process)
    assert not report["exact"] and any(f"the {name} in linked is not hooked, as {cause}" in text for text in report["warnings"])
    assert "incomplete" in tracer.mtracer("print", tracer.directory(process), "--fail-over", "1G", status=2).stderr
    if name == "jemalloc" and not flags:
        assert re.search(r"MB  mapping  (keep|lose)_blocks \(linked.cc", tracer.mtracer("print", tracer.directory(process)).stdout)


def test_a_stripped_allocator_is_hooked_through_its_debug_file(tracer):
    program = shutil.copy(linked(tracer, "jemalloc"), tracer.folder)
    sh("sh", "-c", "objcopy --only-keep-debug linked linked.debug && objcopy -S --add-gnu-debuglink=linked.debug linked", cwd=tracer.folder)
    assert live(tracer.exact_exit(tracer.start(program, "plain")), "keep_blocks") == KEPT


def test_code_that_cannot_be_written_is_left_alone(tracer):
    script = f"import ctypes, os, sys; ctypes.CDLL(None).prctl(65, 1, 0, 0, 0) and sys.exit(77); os.execv('{linked(tracer, 'jemalloc')}', ['linked', 'plain'])"
    process = tracer.start("/usr/bin/python3", "-c", script, only="linked")
    if process.wait() == 77:
        pytest.skip("the kernel has no PR_SET_MDWE")
    assert "its code could not be changed" in " ".join(tracer.snapshot(process.finish())["warnings"])


PLUGIN = """#include <jemalloc/jemalloc.h>
void *early;
__attribute__((constructor)) static void start(void) { early = mallocx(1234, 0); }
void *work(void) { dallocx(mallocx(50, 0), 0); return rallocx(mallocx(10, 0), 5000, 0); }"""
HOST = """#include <dlfcn.h>
#include <stdio.h>
int main(int argc, char **argv) { puts("ready"); fflush(stdout); getchar();
    return !((void *(*)(void))dlsym(dlopen(argv[argc - 1], RTLD_NOW), "work"))(); }"""


def test_an_allocator_inside_a_plugin(tracer):
    (tracer.folder / "inside.c").write_text(PLUGIN)
    (tracer.folder / "host.c").write_text(HOST)
    plugin = tracer.compile(tracer.folder / "inside.c", "-shared", "-fPIC", "-l:libjemalloc_pic.a", "-lm", "-Wl,--exclude-libs,ALL")
    command, tls = (tracer.compile(tracer.folder / "host.c"), plugin), {"GLIBC_TUNABLES": "glibc.rtld.optional_static_tls=8192"}
    report = tracer.exact_exit(tracer.start(*command, **tls))
    assert live(report, "start") == (1234, 1) and live(report, "work") == (5000, 1) and report["memory"]["mapped_bytes"] == 0
    late = tracer.start(*command, LD_PRELOAD="", **tls).ready()
    tracer.mtracer("attach", late.pid)
    report = tracer.snapshot(late.finish())
    assert live(report, "start") == (1234, 1) and live(report, "work") == (5000, 1) and len(report["warnings"]) == 1


def test_a_shared_allocator_ahead_of_the_tracer_is_hooked_too(tracer):
    program = tracer.compile("linked.cc", "-fno-allocation-dce")
    for library in ("libjemalloc.so.2", "libtcmalloc_minimal.so.4", "libmimalloc.so"):
        report = tracer.exact_exit(tracer.start(program, "plain", LD_PRELOAD=f"{library} {tracer.build}/libmtrace.so"))
        assert live(report, "keep_blocks") == KEPT and under(report, "keep_blocks", "allocated_blocks") == 10000


def declared_functions(header, library):
    """Each function of a header that gives or takes a block, with a letter for each argument, as mixed_apis.c takes them."""
    exported = set(re.findall(r" [TW] (\w+)", sh("nm", "-D", sh("gcc", f"-print-file-name={library}").stdout.strip()).stdout))
    text = sh("g++", "-std=c++17", "-E", "-x", "c++", "-include", header, "/dev/null").stdout
    letters = [(r"heap_t", "h"), (r"\*\s*\*|ptrp|void\* p\)$", "o"), (r"nothrow|offset|flags|size_t\s*\*", "0"), (r"void\s*\*", "p"), ("wchar", "w"),
               (r"char\s*\* name", "v"), ("char", "t"), (r"align", "a"), (r"count|nmemb", "n"), ("", "s")]
    found = {}
    for result, name, parameters in re.findall(r"(\w+[ *]+)((?:mi|tc)_\w+) *\(([^()]*)\)", text[:text.find("template<class T> struct _mi")]):
        is_about_blocks = re.search(r"alloc|new|dup|memalign|free|delete|expand", name) and not re.search(
            r"size$|heap_(new(_.*)?|delete)$|_(subproc|register|set|query|pprof|manage|reserve)_|wdupenv|nallocx|stats|local",
            name.replace("free_size", "free_sized"))
        if name in exported and not result.startswith("return") and is_about_blocks and "short" not in parameters:
            each = "".join(next(letter for pattern, letter in letters if re.search(pattern, parameter)) for parameter in parameters.split(","))
            found[name] = ("one" if name == "mi_reallocarr" else each).replace("ns", "ne")
    return found | {name: each for name,
                    each in {"free_sized": "ps", "free_aligned_sized": "pas", "strdup": "t", "strndup": "ts", "reallocf": "ps"}.items() if name in exported}


@pytest.mark.parametrize("how", ["preloaded", "attached", "patched"])
@pytest.mark.parametrize("header, library, least",
                         [("mimalloc.h", "libmimalloc.so", 70), ("gperftools/tcmalloc.h", "libtcmalloc_minimal.so", 25), ("stdlib.h", "libjemalloc.so", 0)])
def test_every_function_in_a_shared_allocators_header(tracer, header, library, least, how):
    calls = declared_functions(header, library)
    preload = {"preloaded": f"{tracer.build}/libmtrace.so {library}", "attached": library, "patched": f"{library} {tracer.build}/libmtrace.so"}[how]
    process = tracer.case("mixed_apis", "each", *(word for pair in calls.items() for word in pair), LD_PRELOAD=preload).ready()
    if how == "attached":
        tracer.mtracer("attach", process.pid)
    report = tracer.snap(process.go().ready())
    rows = [stack for stack in report["stacks"] if functions(stack)[:1] in (["call"], ["during"], ["each"])]
    count = sum(not re.search("free|delete", name) for name in calls)
    assert len(calls) >= least and len(report.get("warnings", [])) == (how == "attached")
    assert (sum(row["live_bytes"] for row in rows), sum(row["live_blocks"] for row in rows)) == (240 * count, count)
    process.finish()


def test_a_destroyed_heap_of_mimalloc_is_not_passed_over(tracer):
    process = tracer.case("mixed_apis", "destroys", LD_PRELOAD=f"{tracer.build}/libmtrace.so libmimalloc.so").finish()
    assert "destroyed a heap" in tracer.snapshot(process)["warnings"][0]


@pytest.mark.parametrize("is_attached", [False, True])
@pytest.mark.parametrize("package", ["valkey-server", "redis-server"])
def test_a_bulk_load_shows_under_its_commands_with_statistics_and_bgsave_unharmed(tracer, conda, package, is_attached):
    server = Redis(tracer, conda(package) / "bin" / package, **({"LD_PRELOAD": ""} if is_attached else {}))
    if is_attached:
        tracer.mtracer("attach", server.process.pid)
    tracer.snap(server.process)
    used, allocated = int(server.info("used_memory")), int(server.info("allocator_allocated"))
    server.load(100000)
    tracer.snap(server.process)
    diff = tracer.json("diff", tracer.directory(server.process))
    growth = int(server.info("used_memory")) - used
    assert diff["exact"] != is_attached and not any("incomplete" in text for text in diff.get("warnings", []))
    assert 0.85 <= diff["totals"]["live_bytes"] / growth <= 1 and under(diff, "readQueryFromClient") >= 0.8 * growth
    assert not re.search(r"\d  (je_|z\w*alloc)", tracer.mtracer("diff", tracer.directory(server.process)).stdout)
    until(lambda: 0.9 < (int(server.info("allocator_allocated")) - allocated) / growth < 1.2)
    server.ask("bgsave")
    until(lambda: (tracer.folder / "dump.rdb").exists() and server.info("rdb_bgsave_in_progress") == "0")
    assert server.info("rdb_last_bgsave_status") == "ok"
    tracer.mtracer("detach", server.process.pid)
    server.load(1000)
    server.stop()


def test_rustc_compiles_to_the_same_output_with_its_heap_traced(tracer):
    (tracer.folder / "a.rs").write_text('fn main() { println!("{:?}", (0..9).collect::<Vec<u32>>()); }')
    command = Path(sh("rustc", "--print", "sysroot").stdout.strip()) / "bin/rustc", "-O", "--emit=obj", "a.rs", "-o"
    sh(*command, "a.o", cwd=tracer.folder)
    plain = (tracer.folder / "a.o").read_bytes()
    report = tracer.json("print", tracer.wait_for(tracer.start(*command, "a.o").finish(), "exit"), "--top", 1)
    assert (tracer.folder / "a.o").read_bytes() == plain and report["exact"] and report["totals"]["allocated_blocks"] > 20000


def test_a_function_that_starts_with_a_call_through_the_got(tracer, conda):
    library = conda("mimalloc>=3") / "lib/libmimalloc.so"
    report = tracer.exact_exit(tracer.start(tracer.compile("linked.cc", "-fno-allocation-dce"), "plain", LD_PRELOAD=f"{library} {tracer.build}/libmtrace.so"))
    assert live(report, "keep_blocks") == KEPT


def test_googles_tcmalloc_is_said_not_to_be_supported(tracer):
    """It stands in for that one: gperftools, stripped, with one of the other's texts."""
    (tracer.folder / "mark.cc").write_text('extern const char mark[]; const char mark[] = "tcmalloc.cpu_free";')
    program = linked(tracer, "tcmalloc", tracer.folder / "mark.cc", "-s")
    warnings = " ".join(tracer.snapshot(tracer.start(program, "plain").finish())["warnings"])
    assert "Google's tcmalloc is not supported" in warnings and "debug file" not in warnings
    process = tracer.start(program, "runs", LD_PRELOAD="").ready()
    assert "Google's tcmalloc is not supported" in tracer.mtracer("attach", process.pid, status=2).stderr
