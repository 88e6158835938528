"""mtracer serve, with the programs that scrape it."""

import contextlib
import json
import os
import re
import shutil
import signal
import socket
import threading
import urllib.request
from pathlib import Path

import pytest
from harness import FIXTURES, children_of, sh, skip_without, status_kb, stopped, until
from servers import Redis, Served

CONFIG = 1000000


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def resident_bytes(pid):
    return int(re.search(r"Rss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1]) * 1024


def query(port, expression):
    with contextlib.suppress(OSError):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        rows = json.load(opener.open(f"http://127.0.0.1:{port}/api/v1/query?query={expression}"))["data"]["result"]
        return rows and int(rows[0]["value"][1])


@pytest.mark.plain
def test_prometheus_and_pprof_get_the_figures_of_print_from_redis_under_load(tracer):
    redis = Redis(tracer)
    pid, port = redis.process.pid, free_port()
    served = Served(tracer, pid)
    (tracer.folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": [
        {"job_name": "heap", "scrape_interval": "500ms", "metrics_path": served.prefix + "/metrics",
         "static_configs": [{"targets": ["%s:%d" % served.address]}]}]}))
    tracer.start("sh", "-c", f"exec prometheus --config.file=prometheus.yml --storage.tsdb.path=data --web.listen-address=127.0.0.1:{port} 2>prometheus.log",
                 LD_PRELOAD="")
    load = threading.Thread(target=redis.load, args=(200000,))
    load.start()
    while load.is_alive():
        assert served.metrics()["exact", pid] == 1
    assert redis.ask("dbsize") == "200000"
    os.kill(pid, signal.SIGSTOP)  # so that its timers allocate nothing
    until(lambda: all(") T " in (task / "stat").read_text() for task in Path(f"/proc/{pid}/task").iterdir()))
    rss_before = resident_bytes(pid)
    report = tracer.snap(pid)
    totals = report["totals"]
    assert totals["live_bytes"] > 200000 * 100
    # The kernel may take pages of files away from a stopped process, so each RSS is compared with the kernel's of that moment.
    assert resident_bytes(pid) <= report["memory"]["rss_bytes"] <= rss_before
    until(lambda: served.metrics()["rss_bytes", pid] == resident_bytes(pid))
    until(lambda: query(port, "mtrace_rss_bytes") == resident_bytes(pid))
    for name, value in {"live_bytes": totals["live_bytes"], "live_blocks": totals["live_blocks"], "allocated_bytes_total": totals["allocated_bytes"],
                        "slack_bytes": report["memory"]["allocator_slack_bytes"]}.items():
        assert served.metrics()[name, pid] == value
        until(lambda: query(port, f"mtrace_{name}") == value)
    assert served.profile_total("debug/pprof/heap", tracer.folder) == ("inuse_space", totals["live_bytes"])
    assert served.profile_total(f"debug/pprof/allocs?pid={pid}", tracer.folder) == ("alloc_space", totals["allocated_bytes"])
    assert [path.name for path in tracer.directory(pid).glob("0*.snap")] == ["0001.snap"]


@pytest.mark.plain
def test_a_family_is_followed_as_its_workers_come_and_go(tracer):
    program = shutil.copy(tracer.compile("family.c"), tracer.folder / 'a"b\\c\n\x1b\udcff')
    master = tracer.start(program, "prefork", dir="heap", children="all").ready()
    servers = Served(tracer, "--tree", master.pid), Served(tracer, "heap"), Served(tracer)
    first = children_of(master.pid)
    assert servers[0].profile_total("debug/pprof/heap", tracer.folder)[1] == CONFIG
    for _ in range(4):
        master.go().ready()
    own = 4 * (4 * 6000 + 3 * 100000) + 4 * 15000
    assert servers[1].profile_total("debug/pprof/heap", tracer.folder)[1] == CONFIG + own
    assert servers[2].profile_total(f"debug/pprof/heap?pid={first[0]}", tracer.folder)[1] == CONFIG + 4 * 6000 + 3 * 100000
    master.go().ready()
    for served in servers:
        until(lambda: ("up", first[3]) not in served.metrics())
        assert {master.pid, *children_of(master.pid)} <= {pid for _, pid in served.metrics()}
        served.get(f"/debug/pprof/heap?pid={first[3]}", 404)
        assert b"log_request" in served.get(f"/?pid={first[0]}")
    sh("promtool", "check", "metrics", input=servers[0].get("/metrics").decode())
    assert rb'a\"b\\c\\n\\x1b\\xff"}' in servers[0].get("/metrics")

    collector = tracer.listed(first[0])["collector_pid"]
    with stopped(collector):
        until(lambda: servers[0].metrics()["up", first[0]] == 0)
        assert len(set(re.findall(rb'command="(.*)"}', servers[0].get("/metrics")))) == 1
        assert [name for name, pid in servers[1].metrics() if pid == first[0]] == ["up"]
        assert "does not answer" in sh("env", f"PPROF_TMPDIR={tracer.folder}", "go", "tool", "pprof", "-comments", servers[0].url + "debug/pprof/heap").stdout
    master.finish()
    until(lambda: not servers[0].metrics())
    assert b"tenant_load" in servers[0].get("/") and servers[1].metrics()["up", master.pid] == 0
    assert ("up", first[3]) not in servers[1].metrics() and b'"has_ended": true' in servers[0].get(f"/?pid={first[3]}")


@pytest.mark.plain
def test_an_empty_folder_is_served_until_it_fills(tracer):
    (tracer.folder / "heap").mkdir()
    served = Served(tracer, "heap")
    assert served.metrics() == {} and b"refresh" in served.get("/") and served.profile_total("debug/pprof/heap", tracer.folder)[1] == 0
    master = tracer.case("family", "prefork", dir="heap", children="none").ready()
    until(lambda: served.metrics().get(("live_bytes", master.pid)) == CONFIG and b"load_config" in served.get("/"))


def test_a_file_is_served_as_print_shows_it(tracer):
    path = FIXTURES / "format-1.snap"
    served, report = Served(tracer, path), tracer.json("print", path)
    assert served.metrics()["live_bytes", report["pid"]] == report["totals"]["live_bytes"]
    assert served.profile_total("debug/pprof/heap?gc=1", tracer.folder)[1] == report["totals"]["live_bytes"]
    assert served.get("/").startswith(b"<!") and served.stop() == ""


def test_only_reading_and_only_by_a_name_of_loopback(tracer):
    process = tracer.case("family", "prefork", children="none").ready()
    served = Served(tracer, process.pid)
    assert served.address[0] == "127.0.0.1"
    for host in ("localhost", "LOCALHOST:80", "127.0.0.1", "127.8.9.1:1", "[::1]:9"):
        assert b"mtrace_live_bytes{" in served.get("/metrics", Host=host)
    for host in ("example.invalid", "localhost.example.invalid", "127.0.0.1.example.invalid:80", "10.0.0.1", "0.0.0.0", "[::2]", "[::1", "", "localhost:80@x"):
        assert b"mtrace" not in served.get("/", 403, Host=host)
    served.get(f"http://example.invalid{served.prefix}/metrics", 403, Host="localhost")
    assert served.get("/metrics", method="HEAD") == b"" and b"load_config" in served.get("/")
    for method in ("POST", "PUT", "DELETE"):
        served.get("/metrics", 405, method)
    for path, status in {"/../../etc/passwd": 404, "/log": 404, "/metrics?pid=1": 404, "/?pid=x": 400, "/?pid=-1": 400, "/?pid=": 400}.items():
        served.get(path, status)
    assert served.stop() == "" and not list(tracer.directory(process).glob("0*"))


@pytest.mark.parametrize("arguments, cause", [(["--listen", "9400"], "not a numeric address and a port"), (["--listen", "127.0.0.1:70000"], "not a numeric"),
                                              (["missing"], "cannot read missing"), ([os.getpid()], "is not traced"), (["a", "b"], "pids, or one source")],
                         ids=["port alone", "port too high", "no source", "not traced", "two sources"])
def test_bad_arguments_are_refused_before_it_listens(tracer, arguments, cause):
    result = tracer.mtracer("serve", *arguments, status=2)
    assert cause in result.stderr and result.stdout == ""


def test_another_address_gets_a_warning_and_takes_any_host(tracer):
    skip_without("unshare", "-Urn", "true")  # a network of its own, so that nothing else can reach it
    script = f"""ip link set lo up; {tracer.build}/mtracer serve --listen 0.0.0.0:9400 {FIXTURES / "format-1.snap"} &
        until exec 3<>/dev/tcp/127.0.0.1/9400; do sleep 0.05; done 2>/dev/null
        printf 'GET /metrics HTTP/1.1\\r\\nHost: app.example.invalid\\r\\n\\r\\n' >&3; cat <&3; kill $!"""
    result = sh("unshare", "-Urn", "bash", "-c", script)
    assert result.stdout.startswith("http://0.0.0.0:9400/\n") and "mtrace_live_bytes{" in result.stdout and "no authentication" in result.stderr


@pytest.mark.plain
def test_idle_slow_and_many_clients_cost_a_bounded_amount(tracer):
    process = tracer.case("family", "prefork", children="none").ready()
    served = Served(tracer, process.pid)
    served.get("/")
    before = status_kb(served.process.pid, "VmRSS")
    with contextlib.ExitStack() as stack:
        for number in range(900):
            client = stack.enter_context(socket.socket())
            client.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            client.connect(served.address)
            with contextlib.suppress(OSError):
                client.send([b"", b"GET / HTTP/1.1\r\nX: " + b"y" * 9000, b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n" * 1000, b"\0" * 100000][number % 4],
                            socket.MSG_DONTWAIT)
        assert served.metrics()["live_bytes", process.pid] == CONFIG
        until(lambda: len(list(Path(f"/proc/{served.process.pid}/fd").iterdir())) < 150, 20)
        assert status_kb(served.process.pid, "VmHWM") - before < 16 << 10
    assert served.stop() == ""
