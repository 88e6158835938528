"""`tests/run-musl` builds the programs."""

import json
import os
import shutil
from pathlib import Path

import pytest
from harness import PLAIN_BUILD, functions, sh

PROGRAMS = Path(os.environ["MUSL_DIR"])
LOADER = f"/lib/ld-musl-{os.uname().machine}.so.1"
JOBS = {
    "lua": ("-e", "local t = {} for i = 1, 20000 do t[i] = {tostring(i) .. 'x'} end table.sort(t, function(a, b) return a[1] < b[1] end)"),
    "sqlite3": ("-init", "/dev/null", ":memory:", "create table t as select value, printf('%d', value) as text from generate_series(1, 20000);"
                "create index i on t(text); select count(*) from t"),
}


def own_stacks(heap, name):
    report = json.loads(sh(PLAIN_BUILD / "mtracer", "print", heap, "--json", "--metric", "allocated_blocks").stdout)
    assert report["exact"]
    return [stack for stack in report["stacks"] if stack["frames"][0]["module"].endswith(name)], report["stacks"]


@pytest.mark.parametrize("name", JOBS)
def test_it_allocates_as_under_glibc_and_its_stacks_reach_main(tmp_path, name):
    root = tmp_path / "root"
    for folder in ("bin", "lib", "proc", "dev"):
        (root / folder).mkdir(parents=True)
    (root / "dev/null").touch()
    shutil.copy(LOADER, root / "lib")
    for file in (*(PLAIN_BUILD / "static").iterdir(), PLAIN_BUILD / "libmtrace-musl.so", PROGRAMS / "musl-gcc" / name):
        shutil.copy(file, root / "bin")
    inside = 'mount -t proc proc "$0/proc" && mount --bind /dev/null "$0/dev/null" && exec chroot "$0" "$@"'
    settings = {"PATH": "/bin:/usr/bin:/usr/sbin", "HOME": "/none"}
    on_musl = sh("unshare", "-m", "sh", "-c", inside, root, "mtracer", "run", "--dir", "/heap", name, *JOBS[name], env=settings)
    on_glibc = sh(PLAIN_BUILD / "mtracer", "run", "--dir", tmp_path / "heap", name, *JOBS[name], env=settings | {"PATH": str(PROGRAMS / "gcc")})
    assert on_musl.stdout == on_glibc.stdout

    (own, every), (expected, _) = own_stacks(root / "heap", name), own_stacks(tmp_path / "heap", name)
    assert sum(stack["allocated_blocks"] for stack in own) == sum(stack["allocated_blocks"] for stack in expected) > 100
    assert all("main" in functions(stack) for stack in every)
