"""Every way to allocate, over every allocator."""

import os
import shutil

import pytest
from harness import PLAIN_BUILD, functions, live, needs_root, sh, under

ALLOCATORS = [(), *(("-Wl,--no-as-needed", f"-l{name}") for name in ("jemalloc", "tcmalloc_minimal", "mimalloc"))]
each_allocator = pytest.mark.parametrize("link", ALLOCATORS, ids=["glibc", "jemalloc", "tcmalloc", "mimalloc"])


def own(report, function):
    stacks = [stack for stack in report["stacks"] if functions(stack)[0] == function]
    return sum(s["live_bytes"] for s in stacks), sum(s["live_blocks"] for s in stacks)


@each_allocator
def test_the_malloc_family(tracer, link):
    process = tracer.start(tracer.compile("calls.c", *link), "whole_family", *link[:1]).finish()
    report = tracer.snapshot(process)
    assert own(report, "whole_family") == (11111131, 10) and report["exact"]
    assert under(report, "whole_family", "freed_bytes") == 7 + 5 + (0 if link else 3)


@each_allocator
def test_every_operator_new_and_delete(tracer, link):
    # mimalloc's C build aborts rather than throw, traced or not.
    settings = {"SKIP_BAD_ALLOC": "1"} if "-lmimalloc" in link else {}
    process = tracer.start(tracer.compile("operators.cc", *link), **settings).finish()
    report = tracer.snapshot(process)
    assert own(report, "all_forms") == (11111111, 9) and under(report, "all_forms", "allocated_blocks") == 21
    assert own(report, "throw_from") == (70, 10) and report["exact"]
    if not settings:
        assert process.output == "caught\nnull\n" and own(report, "run_out_of_memory") == (333, 1)


def test_a_programs_own_operators_stay_in_charge(tracer):
    program = tracer.compile("operators.cc", "-DOWN_OPERATORS")
    process = tracer.start(program)
    assert own(tracer.exact_exit(process), "all_forms") == (1111 + 4 * 16, 4)
    assert process.output == sh(program).stdout


def test_a_cxx_plugin_in_a_c_program(tracer):
    process = tracer.case("calls", "call_plugins", tracer.compile("operators.cc", "-shared", "-fPIC"))
    assert own(tracer.exact_exit(process), "all_forms") == (11111111, 9)
    assert process.output.endswith("caught\nnull\n")


@pytest.mark.parametrize("link", ALLOCATORS[:2], ids=["glibc", "jemalloc"])
def test_mallocx_and_its_kin(tracer, link):
    report = tracer.exact_exit(tracer.start(tracer.compile("calls.c", *link), "extended_calls"))
    assert live(report, "extended_calls") == (5116, 3)


def test_an_allocator_may_register_an_exit_handler_as_it_starts(tracer):
    process = tracer.start(tracer.compile("calls.c", *ALLOCATORS[1]), "known_sizes", MALLOC_CONF="stats_print:true").finish()
    assert "jemalloc statistics" in process.errors and live(tracer.snapshot(process), "before") == (700, 7)


def test_a_five_gibibyte_block(tracer):
    program = tracer.compile("calls.c")
    if sh(program, "five_gibibytes", check=False).returncode:
        pytest.skip("this machine cannot map 5 GiB")
    assert live(tracer.exact_exit(tracer.start(program, "five_gibibytes")), "during") == (5 << 30, 1)


@each_allocator
def test_constructors_before_ours_and_destructors_after_main(tracer, link):
    library = tracer.compile("plugin.c", "-shared", "-fPIC", "-DEARLY", name="libearly.so")
    report = tracer.exact_exit(tracer.start(tracer.compile("calls.c", "-Wl,--no-as-needed", library, *link), "no_dlerror_is_left_over"))
    assert [live(report, name) for name in ("early_thread", "late", "in_plugin")] == [(100, 1), (100, 1), (300, 3)]
    assert not under(report, "dlerror")
    assert under(report, "dlerror", "allocated_blocks") or "musl" in tracer.shim.name  # whose loader has a malloc of its own


def test_the_shims_own_lookups_leave_no_error_and_no_block(tracer):
    assert tracer.exact_exit(tracer.case("calls", "no_dlerror_is_left_over"))["totals"]["allocated_blocks"] == 1


def test_a_free_of_an_unknown_block_is_counted_apart(tracer):
    report = tracer.exact_exit(tracer.case("calls", "unknown_free"))
    assert (report["unknown_frees"], report["totals"]["live_bytes"], report["totals"]["freed_blocks"]) == (2, 30, 0)


def test_an_allocator_in_the_executable_is_never_a_clean_heap(tracer):
    process = tracer.start(tracer.compile("own_allocator.c")).finish()
    report = tracer.snapshot(process)
    assert "malloc of its own" in process.errors and not report["exact"]
    assert "warning: incomplete" in tracer.mtracer("print", tracer.directory(process)).stdout


def test_a_static_program_is_refused_with_the_cause(tracer):
    assert "statically linked" in tracer.mtracer("run", tracer.compile("inlines.c", "-static"), status=125).stderr


@needs_root
def test_a_setuid_program_is_refused_with_the_cause(tracer):
    program = shutil.copy("/bin/true", tracer.folder)
    os.chown(program, 65534, -1)
    os.chmod(program, 0o4700)
    assert "setuid" in tracer.mtracer("run", program, status=125).stderr


def check_deep_bound(tracer, link, plugin_link=()):
    plugin = tracer.compile("deep.c", "-shared", "-fPIC", *plugin_link)
    report = tracer.exact_exit(tracer.start(tracer.compile("calls.c", *link), "call_plugins", plugin, DEEP_BIND=1, KEEP_PLUGINS=1))
    assert live(report, "plugin_entry") == (11111111, 8) and under(report, "plugin_entry", "allocated_blocks") == 10
    assert report["unknown_frees"] == 0
    if plugin_link or "-ltcmalloc_minimal" not in link:  # it replaces mmap too: see docs/limits.md
        assert under(report, "plugin_entry", "mapped_bytes") == 1 << 20


@each_allocator
@pytest.mark.parametrize("linked_too", [False, True], ids=["to_libc", "to_the_allocator"])
def test_a_deep_bound_plugin_is_seen(tracer, link, linked_too):
    check_deep_bound(tracer, link, link if linked_too else ())


@pytest.mark.parametrize("flags", [(), ("-DONLY_CALLOC",)], ids=["whole", "calloc"])
def test_a_deep_bound_plugin_goes_round_a_wrapper_and_nothing_counts_twice(tracer, flags):
    check_deep_bound(tracer, tracer.linked_with("layered.c", *flags))


def test_an_allocator_that_turns_to_libc_late_counts_once(tracer):
    link = tracer.linked_with("hybrid.c")
    report = tracer.exact_exit(tracer.start(tracer.compile("calls.c", *link), "wait_then_allocate"))
    assert (report["totals"]["live_bytes"], report["totals"]["allocated_blocks"]) == (4242, 1)


def test_an_allocators_operators_are_seen_behind_a_malloc_wrapper(tracer):
    wrapper = tracer.linked_with("layered.c")
    report = tracer.exact_exit(tracer.start(tracer.compile("operators.cc", *wrapper, "-ljemalloc")))
    assert own(report, "all_forms") == (11111111, 9) and under(report, "all_forms", "allocated_blocks") == 21
    assert own(report, "run_out_of_memory") == (333, 1)


@pytest.mark.parametrize("compiler, sanitizer", [("gcc", "thread"), ("clang", "thread"), ("clang", "memory")])
def test_a_program_under_a_sanitizer_that_owns_libc_runs_untraced(tracer, compiler, sanitizer):
    program = tracer.compile("calls.c", f"-fsanitize={sanitizer}", compiler=compiler)
    if sh(program, "wait_then_allocate", input="", check=False).returncode:
        pytest.skip("the sanitizer does not work on this kernel")
    assert "Sanitizer; it runs untraced" in tracer.start(program, "wait_then_allocate").finish().errors


@pytest.mark.parametrize("has_collector, complaint", [(False, "cannot start"), (True, "of another version")])
def test_a_stray_copy_of_the_library_leaves_the_program_untraced(tracer, tmp_path, has_collector, complaint):
    library = tmp_path / "libmtrace.so"
    library.write_bytes((PLAIN_BUILD / library.name).read_bytes().replace(b"protocol-", b"protocol+"))
    if has_collector:
        shutil.copy(PLAIN_BUILD / "mtrace-collector", tmp_path)
    result = sh(tracer.compile("calls.c"), "wait_then_allocate", input="", cwd=tmp_path, env={"LD_PRELOAD": library})
    assert complaint in result.stderr and "runs untraced" in result.stderr and not list(tmp_path.glob("mtrace.*"))


def test_a_second_libc_is_admitted(tracer):
    plugin = tracer.compile("plugin.c", "-shared", "-fPIC")
    report = tracer.snapshot(tracer.case("calls", "call_plugins", plugin, OWN_NAMESPACE=1, KEEP_PLUGINS=1).finish())
    assert not report["exact"] and "dlmopen" in report["warnings"][0]


def test_a_plugin_that_brings_jemalloc_into_a_glibc_program(tracer):
    (tracer.folder / "je.c").write_text("#include <jemalloc/jemalloc.h>\n"
                                        "void plugin_entry(void) { if (sallocx(mallocx(100, 0), 0) < nallocx(100, 0)) abort(); }\n")
    plugin = tracer.compile(tracer.folder / "je.c", "-shared", "-fPIC", "-ljemalloc")
    process = tracer.case("calls", "call_plugins", plugin, KEEP_PLUGINS=1, GLIBC_TUNABLES="glibc.rtld.optional_static_tls=8192")
    assert live(tracer.exact_exit(process), "plugin_entry") == (100, 1)
