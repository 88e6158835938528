"""Namespaces, chroots and filters, made by hand. tests/run-guest has systemd and a real engine."""

import os
import re
import shutil
import signal
import threading
from pathlib import Path

import pytest
from harness import NOBODY, children_of, functions, live, needs_root, sh, skip_without, under, until

pytestmark = needs_root


def copy_with_libraries(program, root, name):
    for library in re.findall(r"/\S+", sh("ldd", program).stdout):
        (root / library[1:]).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(library, root / library[1:])
    shutil.copy(program, root / name)


@pytest.fixture
def root(tracer):
    """Has libc, setpriv and one program, whose debug file is apart from it."""
    root = tracer.folder / "root"
    copy_with_libraries(tracer.compile("portable.c"), root, "app")
    copy_with_libraries(shutil.which("setpriv"), root, "setpriv")
    sh("sh", "-ec", "mkdir proc old; objcopy --only-keep-debug app app.debug; objcopy -S --add-gnu-debuglink=app.debug app", cwd=root)
    return root


def contained(tracer, root, sandbox="no_ptrace", prefix=f"/{' '.join(NOBODY)}"):
    """As pid 1 and another user, on a read-only root. Gives its pid on the host too."""
    skip_without("unshare", "-pfmn", "true")
    script = f"mount --bind -o ro {root} {root}; mount -t proc proc {root}/proc; cd {root}; pivot_root . old; exec {prefix} /app service"
    process = tracer.start(tracer.compile("confined.c"), "filtered", sandbox, "unshare", "-pfmn", "sh", "-ec", script, LD_PRELOAD="").ready()
    return process, children_of(process.pid)[0]


@pytest.mark.plain
def test_every_command_takes_the_hosts_pid(tracer, root):
    process, pid = contained(tracer, root)
    assert "kept" in tracer.mtracer("inspect", pid, "--dir", "inspected").stdout
    descriptors = sorted(os.listdir(f"/proc/{pid}/fd"))
    assert str(tracer.folder) in tracer.mtracer("attach", pid, "--children", "all").stdout
    assert sorted(os.listdir(f"/proc/{pid}/fd")) == descriptors and not children_of(pid) and tracer.listed(pid)
    process.stdin.write("f")
    process.go().ready()
    report = tracer.snap(pid)
    assert live(report, "during") == (1000, 1)
    assert all(stack["frames"][0]["line"] for stack in report["stacks"] if functions(stack)[0] == "lost")
    assert "during" in tracer.mtracer("top", pid, "--count", 1).stdout and "kept" in tracer.mtracer("holders", pid).stdout
    assert under(tracer.json("leaks", pid), "lost", "unreachable_bytes") == 600
    assert [under(child, "in_child") for child in tracer.descendants(pid)] == [55]
    tracer.mtracer("detach", pid)
    tracer.mtracer("attach", pid, "--dir", "again")
    process.go().ready()
    os.kill(pid, signal.SIGKILL)
    ended = until(lambda: list(tracer.folder.glob("again/*/exit.massif")))[0]
    assert live(tracer.json("print", ended), "during") == (1000, 1)


@pytest.mark.plain
def test_a_container_with_only_musl_is_read_and_attached_to_from_the_host(tracer):
    root = tracer.folder / "root"
    for folder in ("lib", "proc", "old"):
        (root / folder).mkdir(parents=True)
    shutil.copy(f"/lib/ld-musl-{os.uname().machine}.so.1", root / "lib")
    shutil.copy(tracer.compile("portable.c", "-fno-ipa-icf", compiler="musl-gcc"), root / "app")
    process, pid = contained(tracer, root, prefix="")
    assert tracer.json("inspect", pid, "--dir", "inspected")["memory"]["allocator"] == "musl"
    tracer.mtracer("attach", pid)
    process.go().ready()
    assert live(tracer.snap(pid), "during") == (1000, 1) and under(tracer.json("leaks", pid), "lost", "unreachable_bytes") == 600
    tracer.mtracer("detach", pid)
    assert process.finish().errors == ""


@pytest.mark.plain
def test_a_second_container_that_shares_the_pids_can_attach(tracer, root):
    process, pid = contained(tracer, root)
    script = f"mount -t proc proc /proc; PATH={tracer.build}:$PATH; mtracer attach 1; echo ready >&2; read line; mtracer ps; mtracer leaks 1; mtracer detach 1"
    debugger = tracer.start("nsenter", "-t", pid, "-p", "unshare", "-mn", "sh", "-ec", script, LD_PRELOAD="")
    assert debugger.stderr.readline() == "ready\n"
    process.go().ready()
    assert live(tracer.snap(pid), "during") == (1000, 1)
    output = debugger.go().finish().output
    assert re.search(r"^ +1 .*/app service", output, re.M) and re.search(r"600 B.*lost \(", output) and "detached" in output


def test_a_filter_that_would_kill_the_process_is_refused(tracer, root):
    process, pid = contained(tracer, root, "no_ptrace,no_memfd")
    assert "memfd_create" in tracer.mtracer("attach", pid, status=2).stderr
    process.go().ready().finish()


@pytest.mark.plain
def test_attach_under_a_plain_chroot_with_no_proc(tracer, root):
    process = tracer.start("chroot", root, "/app", "service", LD_PRELOAD="").ready()
    tracer.mtracer("attach", process.pid)
    assert live(tracer.snapshot(process.go().ready().finish()), "during") == (1000, 1) and process.errors == ""


SANDBOXES = {
    "private_network": lambda tracer: ("unshare", "-n"),
    "no_unix_sockets": lambda tracer: (tracer.compile("confined.c"), "filtered", "no_sockets,no_ptrace"),
    "private_pids": lambda tracer: ("unshare", "-pf", "--mount-proc"),
}


@pytest.mark.parametrize("sandbox", SANDBOXES)
def test_a_sandboxed_service_is_controlled_by_its_owner_and_root_alone(public_tracer, sandbox):
    tracer = public_tracer
    skip_without("unshare", "-pfmn", "true")
    process = tracer.start(*SANDBOXES[sandbox](tracer), *NOBODY, tracer.compile("portable.c"), "service", only="portable").ready().go().ready()
    pid = children_of(process.pid)[0] if sandbox == "private_pids" else process.pid
    assert tracer.listed(pid) and live(tracer.snap(pid), "during") == (1000, 1)
    assert tracer.json("leaks", pid)["totals"]["unreachable_bytes"] == 600 and "during" in tracer.mtracer("top", pid, "--count", 1).stdout
    assert sh(*NOBODY, tracer.build / "mtracer", "snap", pid).stdout.endswith("0003.massif\n")
    refusal = sh("setpriv", "--reuid=65533", "--regid=65533", "--clear-groups", tracer.build / "mtracer", "snap", pid, check=False)
    assert refusal.returncode == 2 and "permission denied" in refusal.stderr and "not traced" not in refusal.stderr


def test_root_can_scan_a_worker_that_its_own_collector_cannot_look_into(public_tracer):
    tracer = public_tracer
    process = tracer.start(*NOBODY, tracer.compile("portable.c"), "undumpable_service", only="portable").ready().go().ready()
    report = tracer.json("leaks", children_of(process.pid)[0])
    assert report["totals"]["unreachable_bytes"] == under(report, "lost", "unreachable_bytes") == 600


def test_clients_that_use_the_pipes_at_once_each_get_their_own_reply(tracer):
    skip_without("unshare", "-n", "true")
    process, labels = tracer.start("unshare", "-n", tracer.compile("portable.c"), "service", only="portable").ready(), {}

    def ask(label):
        labels[label] = tracer.snap(process, "--label", label)["label"]

    clients = [threading.Thread(target=ask, args=(f"client {n}",)) for n in range(12)]
    for client in clients:
        client.start()
    for client in clients:
        client.join()
    assert labels == {f"client {n}": f"client {n}" for n in range(12)}


def test_a_scan_that_the_sandbox_kills_leaves_the_collector(tracer):
    process = tracer.case("confined", "filtered", "no_ptrace", tracer.compile("portable.c"), "service", only="portable", scan=1).ready().go().ready()
    report = tracer.snap(process)
    assert live(report, "during") == (1000, 1) and "sandbox" in str(report["notes"])
    tracer.exact_exit(process)


def test_a_path_in_a_volume_is_given_as_the_host_has_it(tracer):
    skip_without("unshare", "-m", "true")
    script = f"mkdir 'a volume' inside; mount --bind 'a volume' inside; exec {tracer.compile('portable.c')} service"
    process = tracer.start("unshare", "-m", "sh", "-ec", script, only="portable", dir=tracer.folder / "inside").ready()
    assert tracer.mtracer("snap", process.pid).stdout == f"{tracer.folder}/a volume/mtrace.portable.{process.pid}/0001.massif\n"


def zombies_under(pid):
    return [child for child in children_of(pid) if "Z (zombie)" in Path(f"/proc/{child}/status").read_text()]


@pytest.mark.plain
def test_health_checks_and_helpers_leave_no_zombies_and_no_directories(tracer):
    skip_without("unshare", "-pf", "--mount-proc", "true")
    settings = (f"LD_PRELOAD={tracer.build}/libmtrace.so", "MTRACE_VISITORS=0", f"MTRACE_DIR={tracer.folder}")
    process = tracer.start("unshare", "-pf", "--mount-proc", "env", *settings, tracer.compile("portable.c"), "runs_helpers", LD_PRELOAD="").ready()
    pid = children_of(process.pid)[0]
    of_helpers = zombies_under(pid)
    assert len(of_helpers) < 5
    for _ in range(5):
        sh("nsenter", "-t", pid, "-p", "-m", "env", *settings, "sh", "-c", "/bin/true; /bin/true")
    assert len(children_of(pid)) < 6 and [path.name for path in tracer.directories()] == ["mtrace.portable.1"]
