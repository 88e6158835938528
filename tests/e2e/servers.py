"""Real servers, on unix sockets or loopback."""

import http.client
import os
import re
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

from harness import NOBODY, sh, until


class Redis:
    def __init__(self, tracer, program="redis-server", **settings):
        self.socket = tracer.folder / "redis.sock"
        self.process = tracer.start(program, "--port", 0, "--unixsocket", "redis.sock", "--save", "",
                                    "--logfile", "redis.log", **settings)
        self.folder = tracer.folder
        until(lambda: self.socket.exists() and self.ask("ping", check=False) == "PONG")

    def ask(self, *words, **options):
        return sh("redis-cli", "-s", "redis.sock", *words, cwd=self.folder, **options).stdout.strip()

    def info(self, field):
        return dict(line.split(":", 1) for line in self.ask("info").splitlines() if ":" in line)[field]

    def load(self, count, size=100):
        requests = "".join(f"*3\r\n$3\r\nSET\r\n$10\r\nk{n:09}\r\n${size}\r\n{'v' * size}\r\n" for n in range(count))
        assert f"errors: 0, replies: {count}" in self.ask("--pipe", input=requests)

    def stop(self):
        self.ask("shutdown", "nosave")
        return self.process.finish()


class Postgres:
    """A traced server in `home`, which its user must be able to reach, and one connection to it."""

    def __init__(self, tracer, home):
        programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
        as_owner = NOBODY if os.geteuid() == 0 else ()
        os.chmod(home, 0o777)
        for name in ("libmtrace.so", "mtrace-collector"):
            shutil.copy(tracer.build / name, home)
        sh(*as_owner, programs / "initdb", "-N", "-D", "data", "-U", "owner", cwd=home)
        self.server = tracer.start(*as_owner, "env", "-C", home, f"LD_PRELOAD={home}/libmtrace.so", programs / "postgres", "-D", "data", "-k", home,
                                   "-c", "listen_addresses=", "-c", "log_min_messages=fatal", LD_PRELOAD="", signal="none", dir=f"{home}/heap")
        until(lambda: not sh(programs / "pg_isready", "-h", home, check=False).returncode)
        self.client = tracer.start(programs / "psql", "-qAt", "-h", home, "-U", "owner", "postgres", LD_PRELOAD="")

    def ask(self, statements):
        """They must give one line."""
        print(statements, file=self.client.stdin, flush=True)
        return self.client.stdout.readline().strip()

    def stop(self):
        self.client.finish()
        self.server.terminate()
        self.server.wait()


NGINX_CONFIG = """
daemon on; worker_processes 1; pid nginx.pid; error_log error.log;
events {{ worker_connections 512; }}
http {{
    access_log access.log;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen unix:{socket}; location / {{ return 200 "hello"; }} }}
}}
"""


def http_connection(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(60)
    connection.connect(str(path))
    connection.sendall(b"GET / HTTP/1.1\r\nHost: test\r\n\r\n")
    assert connection.recv(4096).endswith(b"hello")
    return connection


class Served:
    """`mtracer serve`."""

    def __init__(self, tracer, *arguments):
        self.process = tracer.start(tracer.build / "mtracer", "serve", *arguments, LD_PRELOAD="")
        self.url = self.process.stdout.readline().strip()
        assert self.url.startswith("http://"), self.process.stderr.read()
        self.address = urlsplit(self.url).hostname, urlsplit(self.url).port
        self.prefix = urlsplit(self.url).path.rstrip("/")

    def get(self, path, status=200, method="GET", **headers):
        connection = http.client.HTTPConnection(*self.address, timeout=60)
        connection.request(method, self.prefix + path if path[0] == "/" else path, headers=headers)
        response = connection.getresponse()
        body = response.read()
        connection.close()
        assert status in (None, response.status), body
        return body

    def metrics(self):
        """By name without its prefix, and pid."""
        rows = re.findall(r'^mtrace_(\w+)\{pid="(\d+)",command=".*"\} (\d+)$', self.get("/metrics").decode(), re.M)
        return {(name, int(pid)): int(value) for name, pid, value in rows}

    def profile_total(self, path, folder):
        """Its default sample type, and the sum of that, as pprof reads them."""
        text = sh("env", f"PPROF_TMPDIR={folder}", "go", "tool", "pprof", "-top", "-unit=B", self.url + path).stdout
        return re.search(r"Type: (\w+)", text)[1], int(re.search(r"of (\d+)B? total", text)[1])

    def stop(self):
        self.process.terminate()
        return self.process.finish().errors
