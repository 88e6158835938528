"""Incidents whose answer is the variable that keeps the memory."""

import getpass
import itertools
import os
import shutil
import socket
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path

from incidents.scene import INSTALLING, PYTHON, SOURCES, Incident, Scene, await_port, conda, free_port, request
from measure import SCRATCH, converse

GATEWAY_BUGS = {"map": "inflight", "deque": "dead_letters", "func": "subs_", "single": "exemplars_", "local": "batch_", "cycle": "cycle.*Call"}
WARMING_SECONDS = 28  # until the gateway's cache is full


def gateway_traced(bug: str, scene: Scene) -> str:
    process = scene.trace(scene.build("gateway.cc"), bug)
    time.sleep(WARMING_SECONDS - 8)
    return scene.why(process.pid, seconds=18)


def gateway_untraced(bug: str, flags: tuple[str, ...], scene: Scene) -> str:
    process = scene.start(scene.build("gateway.cc", *flags), bug)
    time.sleep(WARMING_SECONDS - 8)
    return scene.why(process.pid, seconds=18)


def sessions(bug: str, scene: Scene) -> str:
    process = scene.trace(scene.build("holders.cc"), bug)
    return scene.why(process.pid, seconds=4)


def grown(scene: Scene) -> str:
    process = scene.start(scene.build("grown.cc"))
    time.sleep(4)
    return scene.why(process.pid)


def reloads(scene: Scene) -> str:
    process = scene.start(scene.build("reloads.cc", "-lyaml-cpp"), LD_PRELOAD="libjemalloc.so.2")
    time.sleep(2.5)
    return scene.why(process.pid, seconds=8)


def word_counts(scene: Scene) -> str:
    process = scene.start(scene.build("word_counts.c", "-licuuc"))
    time.sleep(1)
    return scene.why(process.pid, "--attach", seconds=5)


def titles(scene: Scene) -> str:
    process = scene.start(PYTHON, SOURCES / "titles.py")
    time.sleep(3)
    return scene.why(process.pid, seconds=6)


def hub(bug: str, scene: Scene) -> str:
    project = SCRATCH / "hub"
    with INSTALLING:
        project.mkdir(exist_ok=True)
        for name in ("Cargo.toml", "hub.rs"):
            shutil.copy2(SOURCES / name, project)
        scene.do("cargo", "build", "--release", "--offline", "--manifest-path", project / "Cargo.toml", "--config", 'source.crates-io.replace-with="debian"',
                 "--config", 'source.debian.directory="/usr/share/cargo/registry"')
    process = scene.trace(project / "target/release/hub", bug)
    return scene.why(process.pid, seconds=8)


NGINX_CONFIG = """daemon off; master_process off; pid nginx.pid; error_log error.log crit;
events {{}}
http {{
    access_log off; log_not_found off;
    client_body_temp_path t; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    open_file_cache max=5000000 inactive=24h; open_file_cache_errors on;
    server {{ listen 127.0.0.1:{port}; root html; gzip on; }}
}}
"""


def nginx(scene: Scene) -> str:
    port = free_port()
    (scene.folder / "nginx.conf").write_text(NGINX_CONFIG.format(port=port))
    (scene.folder / "paths.lua").write_text('n = 0 request = function() n = n + 1 return wrk.format("GET", "/assets/" .. n .. ".js") end')
    process = scene.start("nginx", "-p", scene.folder, "-c", "nginx.conf", "-e", "error.log")
    await_port(port)
    scene.do("wrk", "-t1", "-c8", "-d3", "-s", "paths.lua", f"http://127.0.0.1:{port}")
    return scene.why(process.pid)


def start_postgres(scene: Scene, home: str) -> tuple["subprocess.Popen[str]", Path]:
    """The server, whose socket is in `home`, and the folder of its programs."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_owner = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups") if os.geteuid() == 0 else ()
    scene.do(*as_owner, programs / "initdb", "-D", f"{home}/data", "-U", "owner")
    server = scene.start(*as_owner, programs / "postgres", "-D", f"{home}/data", "-k", home, "-c", "listen_addresses=")
    while subprocess.run([programs / "pg_isready", "-q", "-h", home]).returncode:
        time.sleep(0.2)
    return server, programs


def postgres(scene: Scene) -> str:
    with tempfile.TemporaryDirectory() as home:
        os.chmod(home, 0o777)
        server, programs = start_postgres(scene, home)
        client = scene.start(programs / "psql", "-qAt", "-h", home, "-U", "owner", "postgres")
        pid = converse(client, "create table o(id int primary key, c int, t text); "
                               "insert into o select g, g % 100, md5(g::text) from generate_series(1, 20000) g; analyze o; select pg_backend_pid();")
        for number in range(1500):
            converse(client, f"prepare s{number}(int) as select count(*) from o a join o b on a.c = b.id where a.id = $1; execute s{number}({number});")
        screen = scene.why(int(pid))
        client.kill()
        server.terminate()
        server.wait()
    return screen


def toasts(scene: Scene) -> str:
    flags = scene.do("pkg-config", "--cflags", "--libs", "Qt5Widgets").split()
    process = scene.trace(scene.build("toasts.cc", "-O1", "-fPIC", *flags), QT_QPA_PLATFORM="offscreen")
    return scene.why(process.pid, seconds=9, work=lambda: converse(process, ""))


def subscriber(is_traced: bool, scene: Scene) -> str:
    port = free_port()
    begin = scene.trace if is_traced else scene.start
    server = begin(conda("valkey-server") / "bin/valkey-server", "--port", port, "--bind", "127.0.0.1", "--save", "", "--logfile", "log",
                   "--client-output-buffer-limit", "pubsub 0 0 0")
    await_port(port)
    scene.start(PYTHON, SOURCES / "subscriber.py", port)
    time.sleep(4)
    return scene.why(server.pid, seconds=12)


def tmux(scene: Scene) -> str:
    (scene.folder / "tmux.conf").write_text("set -g history-limit 500000\n")
    server = scene.start("tmux", "-S", "socket", "-f", "tmux.conf", "-D")
    time.sleep(1)
    scene.do("tmux", "-S", "socket", "new-session", "-d", "seq -f 'line %g of a long build log' 200000; tmux wait-for -S printed; sleep 99")
    scene.do("tmux", "-S", "socket", "wait-for", "printed")
    time.sleep(2)
    return scene.why(server.pid)


def filled(command: tuple[str, ...], text: str, scene: Scene) -> str:
    """The program prints a line once it has taken in the text."""
    process = scene.start(*command)
    converse(process, text)
    return scene.why(process.pid)


def interpreter(package: str, command: tuple[str, ...], text: str, scene: Scene) -> str:
    process = scene.start(conda(package) / "bin" / command[0], *command[1:])
    print(text, file=process.stdin, flush=True)
    time.sleep(4)
    return scene.why(process.pid)


def beanstalkd(scene: Scene) -> str:
    """Jobs are put in a tube that nobody takes them from."""
    port = free_port()
    server = scene.start("beanstalkd", "-l", "127.0.0.1", "-p", port)
    await_port(port)
    with socket.create_connection(("127.0.0.1", port)) as client, client.makefile("rb") as replies:
        def put_jobs() -> None:
            for _ in range(1000):
                client.sendall(b"put 0 0 60 500\r\n" + b"j" * 500 + b"\r\n")
                replies.readline()

        return scene.why(server.pid, seconds=6, work=put_jobs)


def mosquitto(scene: Scene) -> str:
    """Messages queue up for a subscriber that has gone."""
    port = free_port()
    (scene.folder / "broker.conf").write_text(f"listener {port} 127.0.0.1\nallow_anonymous true\nmax_queued_messages 0\nuser {getpass.getuser()}\n")
    server = scene.start("mosquitto", "-c", "broker.conf")
    await_port(port)
    address = ("-h", "127.0.0.1", "-p", port, "-q", 1, "-t", "events")
    scene.do("mosquitto_sub", *address, "-i", "gone", "-c", "-E")
    return scene.why(server.pid, seconds=6, work=lambda: scene.do("mosquitto_pub", *address, "-m", "m" * 2000, "--repeat", 300))


HAPROXY_CONFIG = """global
    nbthread 1
    maxconn 100
frontend paths
    mode http
    timeout client 30s
    bind 127.0.0.1:{port}
    stick-table type string len 200 size 10m expire 24h store http_req_cnt
    http-request track-sc0 path
    http-request return status 200
"""


def haproxy(scene: Scene) -> str:
    port, numbers = free_port(), itertools.count()
    (scene.folder / "haproxy.cfg").write_text(HAPROXY_CONFIG.format(port=port))
    server = scene.start("haproxy", "-db", "-f", "haproxy.cfg")
    return scene.why(server.pid, seconds=6, work=lambda: request(port, (f"/{next(numbers)}" for _ in range(400))))


VIM = ("vim", ("vim", "-u", "NONE", "-i", "NONE", "-N", "-n", "-es"), 'let g:c={} | for i in range(50000) | let g:c[i]=repeat("x",300).i | endfor')
LUA = ("lua", ("lua", "-i"), 'cache={} for i=1,50000 do cache["k"..i]={id=i,s=("x"):rep(200)..i} end')
ZSH = ("zsh", ("zsh", "-f"), "typeset -A cache; for i in {1..25000}; cache[k$i]=${(l:300::x:)i}")
JQ = ("jq", ("jq", "-n", "[inputs]|length"), "\n".join(f'{{"id":{number},"s":"value-{number}"}}' for number in range(40000)))
PERL = ("perl", "-e", '$| = 1; <STDIN>; $seen{$_} = [("x" x 300) . $_] for 1..50000; print "\\n"; <STDIN>')
BASH = 'declare -A seen; for ((n = 0; n < 60000; n++)); do seen[key$n]=value$n; done; echo'
SQLITE = "create table t as select value, hex(randomblob(100)) from generate_series(1, 100000); select 1;"
AWK = ("gawk", '{ for (n = 0; n < 100000; n++) seen["key" n] = sprintf("%100d", n); print; fflush() }')
M4 = "".join(f"define(`name{number}', `{'v' * 200}{number}')" for number in range(40000))
BC = "for (n = 0; n < 30000; n++) a[n] = 10 ^ 300 + n; 1"
KSH = 'typeset -A seen; for ((n = 0; n < 60000; n++)); do seen[key$n]=value$n; done; echo'

INCIDENTS = [
    *(Incident(f"gateway {bug}", partial(gateway_traced, bug), [holder]) for bug, holder in GATEWAY_BUGS.items()),
    *(Incident(f"gateway {bug}, untraced", partial(gateway_untraced, bug, ()), [holder]) for bug, holder in GATEWAY_BUGS.items()),
    Incident("gateway map, stripped", partial(gateway_untraced, "map", ("-s",)), ["thread gateway"]),
    Incident("gateway func, stripped", partial(gateway_untraced, "func", ("-s",)), ["thread gateway"]),
    Incident("gateway single, stripped", partial(gateway_untraced, "single", ("-s",)), [r"gateway\+0x"]),
    Incident("sessions listener", partial(sessions, "listener"), [r"bus\.listeners"]),
    Incident("sessions map", partial(sessions, "map"), [r"registry\.by_id"]),
    Incident("sessions cycle", partial(sessions, "cycle"), ["cycle.*(Session|Conn)"]),
    Incident("grown, untraced", grown, ["responses"]),
    Incident("yaml-cpp reloads, untraced", reloads, [r"keeps \d+ more blocks of Revision"]),
    Incident("ICU iterators, attached", word_counts, [r"lost.*count_words \(word_counts.c"]),
    Incident("lxml titles, untraced", titles, [r"titles \(list\) keeps \d+ more _ElementUnicodeResult"]),
    Incident("tokio hub", partial(hub, "map"), [r"\.pending"], ["cargo"], is_judged=True),
    Incident("nginx file cache, untraced", nginx, ["ngx_cycle"], ["nginx", "wrk"], is_judged=True),
    Incident("PostgreSQL plans, untraced", postgres, ["CacheMemoryContext|TopMemoryContext|prepared_queries"], ["psql"], is_judged=True),
    Incident("Qt labels", toasts, [r"\bw\b|allWidgets"], ["qmake"], is_judged=True),
    Incident("tmux history, untraced", tmux, [r": tmux\+0x"], ["tmux"], is_judged=True),
    Incident("Perl hash, untraced", partial(filled, PERL, ""), ["PL_curinterp"], is_judged=True),
    Incident("bash array, untraced", partial(filled, ("bash",), BASH), ["(shell|global)_variables"], is_judged=True),
    Incident("SQLite in memory, untraced", partial(filled, ("sqlite3",), SQLITE), [r": (lib)?sqlite3\S*\+0x"], is_judged=True),
    Incident("awk array, untraced", partial(filled, AWK, ""), [r": (gawk\+0x|symbol_table)"], ["gawk"], is_judged=True),
    Incident("m4 macros, untraced", partial(filled, ("m4", "-i"), M4), [r": m4\+0x"], ["m4"], is_judged=True),
    Incident("bc array, untraced", partial(filled, ("bc",), BC), [r": bc\+0x"], ["bc"], is_judged=True),
    Incident("ksh array, untraced", partial(filled, ("ksh",), KSH), [r": (sh|ksh93\+0x)"], ["ksh"], is_judged=True),
    Incident("beanstalkd jobs, untraced", beanstalkd, [r": (beanstalkd\+0x|a static array in beanstalkd)"], ["beanstalkd"], is_judged=True),
    Incident("mosquitto queue, untraced", mosquitto, [r": (db\b|mosquitto\+0x)"], ["mosquitto"], is_judged=True),
    Incident("HAProxy stick table, untraced", haproxy, ["stktables_list(?!.*Lua)"], ["haproxy"]),
    Incident("vim dictionary, untraced", partial(interpreter, *VIM), [r"vim\+0x"], ["micromamba"], is_judged=True),
    Incident("Lua table, untraced", partial(interpreter, *LUA), ["globalL"], ["micromamba"], is_judged=True),
    Incident("zsh hash, untraced", partial(interpreter, *ZSH), ["paramtab"], ["micromamba"], is_judged=True),
    Incident("jq inputs, untraced", partial(interpreter, *JQ), ["thread jq"], ["micromamba"], is_judged=True),
    Incident("valkey subscriber", partial(subscriber, True), [r"\.reply"], ["micromamba"], is_judged=True),
    Incident("valkey subscriber, untraced", partial(subscriber, False), [r"\.reply"], ["micromamba"]),
]
