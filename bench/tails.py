"""What a server's clients feel of tracing, with a snapshot each second: throughput, p99 and the worst request."""

import csv
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from incidents.scene import await_port, free_port
from measure import OUTPUT, Job, measure, target, traced, under_heaptrack

KEYS = 2_000_000
NGINX_CONFIG = """daemon off; master_process off; pid nginx.pid; error_log error.log crit;
events {{}}
http {{
    access_log off; keepalive_requests 1000;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; location / {{ return 200 "$request_uri $time_iso8601"; }} }}
}}
"""


@dataclass(frozen=True)
class Tail:
    per_second: float
    p99_ms: float
    worst_ms: float


def run(command: str) -> str:
    return subprocess.run(command.split(), cwd=OUTPUT, check=True, text=True, capture_output=True).stdout


def serve(job: Job, load: Callable[[], Tail]) -> Tail:
    """`load` also stops the server."""
    tails = []
    measure(replace(job, drive=lambda _server: tails.append(load())), keep_output=True)
    return tails[0]


def redis(wrap: Callable[[Job], Job]) -> Tail:
    port = free_port()

    def load() -> Tail:
        await_port(port)
        run(f"redis-cli -p {port} debug populate {KEYS} key 64")
        time.sleep(1)
        row = next(csv.DictReader(run(f"redis-benchmark -p {port} -t set -n 500000 -r {KEYS // 10} -c 20 --csv").splitlines()))
        run(f"redis-cli -p {port} shutdown nosave")
        return Tail(float(row["rps"]), float(row["p99_latency_ms"]), float(row["max_latency_ms"]))

    return serve(wrap(Job(["redis-server", "--port", str(port), "--bind", "127.0.0.1", "--save", "", "--logfile", "/dev/null",
                           "--enable-debug-command", "local"])), load)


def milliseconds(text: str) -> float:
    number, unit = re.findall(r"([\d.]+)(\w+)", text)[0]
    return float(number) * {"us": 1e-3, "ms": 1, "s": 1e3}[unit]


def nginx(wrap: Callable[[Job], Job]) -> Tail:
    port = free_port()
    (OUTPUT / "nginx.conf").write_text(NGINX_CONFIG.format(port=port))

    def load() -> Tail:
        await_port(port)
        report = run(f"wrk -t1 -c20 -d5 --latency http://127.0.0.1:{port}/")
        run(f"nginx -p {OUTPUT} -c nginx.conf -e error.log -s quit")
        patterns = (r"Requests/sec: +(\S+)", r"99% +(\S+)", r"Latency +\d\S+ +\S+ +(\S+)")
        per_second, p99, worst = (re.findall(pattern, report)[0] for pattern in patterns)
        return Tail(float(per_second), milliseconds(p99), milliseconds(worst))

    return serve(wrap(Job(["nginx", "-p", str(OUTPUT), "-c", "nginx.conf", "-e", "error.log"])), load)


def run_tails(rounds: int, _peers: bool) -> None:
    OUTPUT.mkdir(parents=True, exist_ok=True)
    tools: dict[str, Callable[[Job], Job]] = {"untraced": lambda job: job, "mtrace": lambda job: traced(job, every="1s", signal="none"),
                                              "heaptrack": under_heaptrack}
    names = list(tools)
    for server in (redis, nginx):
        tails: dict[str, list[Tail]] = {name: [] for name in names}
        for number in range(rounds):
            for name in names[number % len(names):] + names[:number % len(names)]:
                tails[name].append(server(tools[name]))
        for name, runs in tails.items():
            print(f"{server.__name__:7}{name:10}{statistics.median(each.per_second for each in runs):9,.0f} a second, "
                  f"p99 {statistics.median(each.p99_ms for each in runs):.2f} ms; the worst of each run: "
                  + ", ".join(f"{each.worst_ms:.1f}" for each in runs) + " ms")
        pairs = list(zip(tails["mtrace"], tails["untraced"]))
        target(f"{server.__name__}: p99 over untraced", statistics.median(ours.p99_ms / plain.p99_ms for ours, plain in pairs), 1.25, "x")
        target(f"{server.__name__}: the worst request, above untraced", statistics.median(ours.worst_ms - plain.worst_ms for ours, plain in pairs), 5, " ms")
