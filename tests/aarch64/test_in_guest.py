"""What runs only in the aarch64 guest. `chosen` lists the other tests that run there."""

import json
import subprocess
from pathlib import Path

import pytest
from harness import PLAIN_BUILD, PROGRAMS, functions, sh, until


def mtracer(folder, *arguments, **settings):
    return sh(PLAIN_BUILD / "mtracer", *arguments, cwd=folder, env={"PATH": "/usr/bin", **settings})


def check_walker(folder, least):
    report = json.loads(mtracer(folder, "print", "heap", "--json").stdout)
    assert report["exact"] and report["unwind_disagreements"] == 0 and report["verified_stacks"] > least


@pytest.mark.parametrize("command", [("jq", "-n", "[range(200) | tostring] | length"), ("python3", "-S", "-c", "import json")], ids=["jq", "python3"])
def test_the_walker_agrees_with_libunwind(tmp_path, command):
    mtracer(tmp_path, "run", "--dir", "heap", *command, MTRACE_UNWIND="verify")
    check_walker(tmp_path, 2000)


def test_so_it_does_in_redis(tmp_path):
    command = [PLAIN_BUILD / "mtracer", "run", "--dir", "heap", "redis-server", "--port", "0", "--unixsocket", "socket", "--save", "",
               "--ignore-warnings", "ARM64-COW-BUG"]
    with subprocess.Popen(command, cwd=tmp_path, env={"PATH": "/usr/bin", "MTRACE_UNWIND": "verify"}):
        until((tmp_path / "socket").exists)
        sh("redis-cli", "-s", tmp_path / "socket", input="".join(f"rpush list {n}\nset key{n} {n}\n" for n in range(200)) + "shutdown nosave\n", check=False)
    check_walker(tmp_path, 2000)


def test_a_stack_goes_on_into_go_and_its_exit_is_scanned(tmp_path):
    mtracer(tmp_path, "run", "--leaks", "--dir", "heap", PLAIN_BUILD / "strings", "returns")
    report = json.loads(mtracer(tmp_path, "leaks", "heap", "--json").stdout)
    assert report["totals"]["unreachable_bytes"] > 0
    assert "main.resolve main.main runtime.main" in " ".join(functions(report["stacks"][0]))


@pytest.mark.parametrize("package, unpack", [("*.tar.gz", "busybox tar xzf {} --strip-components=1"), ("*_arm64.deb", "busybox dpkg-deb -x {} .; mv usr/* .")],
                         ids=["tarball", "deb"])
def test_a_package_has_both_shims_and_does_the_main_job(tmp_path, package, unpack):
    sh("sh", "-ec", unpack.format(next(PLAIN_BUILD.glob(package))), cwd=tmp_path)
    assert {path.name for path in tmp_path.glob("lib/**/*.so")} == {"libmtrace.so", "libmtrace-musl.so"}
    sh(tmp_path / "bin/mtracer", "run", "--dir", "heap", "jq", "-n", "1", cwd=tmp_path)
    assert "jv_mem_alloc" in sh(tmp_path / "bin/mtracer", "print", "heap", "peak", "--full", cwd=tmp_path).stdout


@pytest.mark.skipif(" sve " not in Path("/proc/cpuinfo").read_text(), reason="needs SVE=on")
def test_an_attach_keeps_the_whole_of_a_scalable_register(tmp_path):
    sh("gcc", "-O2", "-D_GNU_SOURCE", PROGRAMS / "scalable_vectors.c", "-o", tmp_path / "spin")
    with subprocess.Popen([tmp_path / "spin", "spins"], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        try:
            for command in ("attach", "detach") * 2:
                mtracer(tmp_path, command, process.pid)
        finally:
            process.terminate()
    assert process.returncode == 0
