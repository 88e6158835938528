"""Servers that are fine, idle and under an even load. Any alarm is wrong."""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from incidents.holders import NGINX_CONFIG, start_postgres
from incidents.scene import Incident, Scene, await_port, free_port

WARMING_SECONDS, WATCHED_SECONDS, LOAD_SECONDS = 20, 30, 300
NODE = "require('http').createServer((q, r) => r.end(JSON.stringify({path: q.url, at: Date.now()}))).listen(process.argv[1], '127.0.0.1')"
WSGI = "import json\ndef app(environ, start):\n    start('200 OK', [])\n    return [json.dumps({'path': environ['PATH_INFO']}).encode()]\n"

Server = tuple["subprocess.Popen[str]", tuple[object, ...]]  # and the command that loads it


def over_http(server: "subprocess.Popen[str]", port: int) -> Server:
    await_port(port)
    return server, ("wrk", "-t1", "-c4", f"-d{LOAD_SECONDS}", f"http://127.0.0.1:{port}/nginx.conf")


def redis(scene: Scene, _: str) -> Server:
    port = free_port()
    server = scene.start("redis-server", "--port", port, "--bind", "127.0.0.1", "--save", "", "--logfile", "log")
    await_port(port)
    return server, ("redis-benchmark", "-p", port, "-c", 8, "-r", 10000, "-d", 200, "-t", "set", "-n", 10**9, "--csv")


def nginx(scene: Scene, _: str) -> Server:
    port = free_port()
    (scene.folder / "nginx.conf").write_text(NGINX_CONFIG.format(port=port))
    return over_http(scene.start("nginx", "-p", scene.folder, "-c", "nginx.conf", "-e", "error.log"), port)


def node(scene: Scene, _: str) -> Server:
    port = free_port()
    return over_http(scene.start("node", "-e", NODE, port), port)


def gunicorn(scene: Scene, _: str) -> Server:
    port = free_port()
    (scene.folder / "plain.py").write_text(WSGI)
    return over_http(scene.start("gunicorn", "-w", 2, "-b", f"127.0.0.1:{port}", "plain:app"), port)


def postgres(scene: Scene, home: str) -> Server:
    server, programs = start_postgres(scene, home)
    bench: tuple[object, ...] = (Path(programs) / "pgbench", "-h", home, "-U", "owner")
    scene.do(*bench, "-i", "postgres")
    return server, (*bench, "-S", "-c", 2, "-T", LOAD_SECONDS, "postgres")


def watch(start: Callable[[Scene, str], Server], is_loaded: bool, scene: Scene) -> str:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        os.chmod(home, 0o777)
        server, load = start(scene, home)
        if is_loaded:
            scene.start("nice", *load)
        time.sleep(WARMING_SECONDS)
        screen = scene.why(server.pid, "--tree", seconds=WATCHED_SECONDS)
        server.send_signal(2)
        server.wait()
    return screen


SERVERS = {"redis-server": redis, "nginx": nginx, "psql": postgres, "node": node, "gunicorn": gunicorn}
INCIDENTS = [Incident(f"{'steady' if is_loaded else 'idle'} {start.__name__}", partial(watch, start, is_loaded), ["^.*nothing is growing"], [program, "wrk"])
             for program, start in SERVERS.items() for is_loaded in (False, True)]
