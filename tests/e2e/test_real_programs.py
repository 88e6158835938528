"""Debian's own servers and tools, under the tracer."""

import os
import signal
from pathlib import Path

import pytest
from harness import PROGRAMS, PYTHON, children_of, is_alive, sh, under, until
from servers import NGINX_CONFIG, Redis, http_connection

pytestmark = pytest.mark.plain


def test_redis_bulk_load_statistics_and_bgsave(tracer):
    redis = Redis(tracer)
    redis.process.send_signal(signal.SIGUSR1)
    tracer.wait_for(redis.process, "0001")
    used = int(redis.info("used_memory"))
    redis.load(50000)
    redis.process.send_signal(signal.SIGUSR1)
    diff = tracer.json("diff", tracer.wait_for(redis.process, "0002"))
    assert diff["exact"] and under(diff, "processMultibulkBuffer") >= 50000 * 100
    assert under(diff, "setCommand", "live_blocks") >= 2 * 50000
    # Redis counts usable sizes, which are a little more than those requested.
    assert 0.95 < (int(redis.info("used_memory")) - used) / diff["totals"]["live_bytes"] < 1.2
    assert redis.info("mem_allocator").startswith("jemalloc")
    redis.ask("bgsave")
    until(lambda: (tracer.folder / "dump.rdb").exists() and redis.info("rdb_bgsave_in_progress") == "0")
    assert redis.info("rdb_last_bgsave_status") == "ok"
    assert tracer.snapshot(redis.stop())["exact"]


def test_a_daemonized_nginx_worker(public_tracer):
    tracer, folder = public_tracer, public_tracer.folder
    (folder / "nginx.conf").write_text(NGINX_CONFIG.format(socket=folder / "http.sock"))
    tracer.start("/usr/sbin/nginx", "-p", folder, "-c", "nginx.conf", "-e", "error.log").wait()
    master = int(until(lambda: (folder / "nginx.pid").exists() and (folder / "nginx.pid").read_text()))
    try:
        http_connection(folder / "http.sock").close()
        worker = children_of(master)[0]
        assert Path(f"/proc/{worker}").stat().st_uid != 0 or "Uid:\t0" not in Path(f"/proc/{worker}/status").read_text()
        until(lambda: tracer.listed(worker))
        tracer.snap(worker)
        connections = [http_connection(folder / "http.sock") for _ in range(200)]
        tracer.snap(worker)
        diff = tracer.json("diff", tracer.directory(worker))
        assert diff["exact"] and under(diff, "ngx_event_accept") >= (len(connections) - 1) * 512
        assert under(diff, "ngx_create_pool", "live_blocks") >= len(connections) - 1
        (folder / "access.log").rename(folder / "access.old")
        os.kill(master, signal.SIGUSR1)
        until((folder / "access.log").exists)
        assert tracer.snapshot(master, "0001")["trigger"] == "signal"
    finally:
        os.kill(master, signal.SIGTERM)
        until(lambda: not is_alive(master))
    assert tracer.snapshot(worker)["exact"]


SCRIPTS = {
    "python": f"""{PYTHON} -c '
import multiprocessing as mp, subprocess
for method in ("fork", "spawn", "forkserver"):
    with mp.get_context(method).Pool(3) as pool: print(sum(pool.map(abs, range(-5000, 0))))
print(subprocess.run(["echo", "hi"], capture_output=True).stdout)'""",
    "node": """node -e 'const all = []; for (let i = 0; i < 1e5; i++) all.push(Buffer.allocUnsafeSlow(100));
        console.log(all.length, require("child_process").execSync("echo hi").toString())'""",
    "java": """echo 'class A { public static void main(String[] a) { System.out.println(
        java.util.stream.IntStream.range(0, 1000000).parallel().mapToObj(Integer::toString).distinct().count()); } }' >A.java
        java A.java""",
    "git": f"""export GIT_{{AUTHOR,COMMITTER}}_{{NAME=test,EMAIL=test@example.invalid,DATE=2020-01-01T00:00:00Z}}
        git init -q -b main a; cp {PROGRAMS}/*.c a; git -C a add .; git -C a commit -qm first; git -C a gc -q
        git clone -q --no-local a b; git -C b log --stat""",
    "make": r"""for n in 1 2 3 4 5 6; do echo "int f$n(void) { return $n; }" >f$n.c; done
        echo 'int f3(void); int main(void) { return f3() - 3; }' >app.c
        printf 'app: app.o f1.o f2.o f3.o f4.o f5.o f6.o\n' >Makefile; make -s -j4 && ./app && cksum app""",
}


@pytest.mark.parametrize("name", SCRIPTS)
def test_programs_give_their_untraced_results(tracer, name):
    for folder in ("plain", "traced"):
        (tracer.folder / folder).mkdir()
    plain = sh("bash", "-ec", SCRIPTS[name], cwd=tracer.folder / "plain")
    traced = tracer.start("bash", "-ec", "cd traced\n" + SCRIPTS[name], children="all").finish()
    assert plain.stdout and (traced.output, traced.errors) == (plain.stdout, plain.stderr)
    directories = tracer.directories(f"{name}*")
    assert directories
    for directory in directories:
        assert tracer.json("print", tracer.wait_for(directory, "exit"), "--top", 1)["exact"]
