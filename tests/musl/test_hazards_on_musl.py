"""Runs the awkward programs of tests/e2e again, built for musl. `tests/run-musl` puts busybox in place of the programs that they start."""

import importlib
import re

import pytest
from conftest import compile_program, turn  # noqa: F401
from harness import sh
from test_musl import musl_tracer

MODULES = "calls confined damage forks handlers harm names processes reapers stacks".split()
LEFT_OUT = {
    "Debian has these only for glibc": "jemalloc|tcmalloc|mimalloc|clang|sanitizer|an_allocator|rust|greenlet|gevent|all_at_once|keeps_libunwind",
    "it runs Debian's own programs, which are built on glibc":
        "full_disk|50_helpers|slow_or_large|started_elsewhere|ctypes|an_entry_point|outlives_its_last|stray_copy|"
        "lacked_its_collector|undumpable|drop_its_rights",
    "musl lacks the function": "coroutine|strayed_into|generated_code|execveat|second_libc|unknown_block|rebuilt_in_place",
    "it needs glibc's order of constructors, or its calls in a new child": "earlier_handlers|fork_inside_a_fork|killed_at_birth",
    "under musl it hangs untraced too": "stopped_by_signal_in_mid_fork|child_of_a_threaded_program|vfork_spawn",
    "it does not depend on libc": "symbolize|debuglink|gets_offsets|link_time_opt",
}

for module in MODULES:
    for name, test in vars(importlib.import_module(f"test_{module}")).items():
        if name.startswith("test_"):
            globals()[name] = test


@pytest.fixture(scope="session")
def compile_with_cxx(compile_program):  # noqa: F811
    """There is no C++ compiler for musl, so g++'s objects are linked with the core of its runtime."""
    core = sh("g++", "-print-file-name=libsupc++.a").stdout.strip()
    runtime = compile_program("cxx_on_musl.c", "-shared", "-fPIC", "-Wl,--eh-frame-hdr,--whole-archive", core, "-Wl,--no-whole-archive",
                              compiler="musl-gcc", name="libstdc++.so.6")

    def build(source, *flags, **options):
        if not str(source).endswith(".cc"):
            return compile_program(source, *flags, **options)
        code = compile_program(source, "-c", *(flag for flag in flags if str(flag).startswith(("-D", "-f"))))
        return compile_program(code, "-Wl,--eh-frame-hdr", runtime, *flags, **options)

    return build


@pytest.fixture
def tracer(request, tmp_path, compile_with_cxx):
    yield from musl_tracer(request, tmp_path, compile_with_cxx)


@pytest.fixture(autouse=True)
def leave_out(request):
    for reason, pattern in LEFT_OUT.items():
        if re.search(pattern, request.node.name):
            pytest.skip(reason)
