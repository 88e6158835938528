"""A program, its collector and its files are input, and may be another user's."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from harness import FIXTURES, NOBODY, PROGRAMS, PYTHON, ROOT, children_of, functions, needs_root, sh, skip_without, until
from servers import Served

VERSION = 2


def mock(tracer, path="", answer=None, version=VERSION, user=NOBODY):
    script, view = (shutil.copy(file, tracer.folder) for file in (PROGRAMS / "mock_collector.py", FIXTURES / "format-1.snap"))
    return tracer.start(*user, PYTHON, script, version, path, answer or view, LD_PRELOAD="").ready()


def secret_trace(tracer):
    """Only root can read it. Its functions are in no fixture."""
    process = tracer.case("calls", "wait_then_allocate").ready()
    tracer.snap(process)
    return tracer.directory(process.go().finish())


def own_directory(tracer):
    directory = tracer.folder / "mtrace.mock.1"
    directory.mkdir()
    os.chown(directory, 65534, 65534)
    return directory


@needs_root
@pytest.mark.alone
@pytest.mark.parametrize("trick", ["names it", "links to it", "links to its files"])
def test_a_collectors_word_gives_no_more_than_it_could_read(public_tracer, trick):
    tracer = public_tracer
    secret = path = secret_trace(tracer)
    if trick == "links to it":
        sh(*NOBODY, "ln", "-s", secret, path := tracer.folder / "mtrace.mock.1")
    elif trick == "links to its files":
        sh(*NOBODY, "ln", "-s", *secret.glob("*.snap"), *secret.glob("*.massif"), path := own_directory(tracer))
    assert b"wait_then_allocate" in Served(tracer, secret).get("/")
    process = mock(tracer, path)
    for operands in ((), (process.pid,)):
        served = Served(tracer, *operands)
        assert b"wait_then_allocate" not in served.get("/", status=None) and ("up", process.pid) in served.metrics()
    if path != secret:
        assert "wait_then_allocate" not in sh("./mtracer", "print", path, cwd=tracer.folder, check=False).stdout
    if trick != "links to its files":
        assert "is not its own" in tracer.mtracer("snap", mock(tracer, path / "0001.massif").pid, status=2).stderr


@needs_root
@pytest.mark.alone
def test_a_file_that_a_collector_mounted_is_not_its_own(public_tracer):
    tracer = public_tracer
    skip_without(*NOBODY, "unshare", "-Urm", "true")
    secret = shutil.copy(secret_trace(tracer) / "exit.snap", tracer.folder)
    hidden = own_directory(tracer) / "mtrace.mock.2"
    script = f'mount -t tmpfs none {hidden.parent} && mkdir {hidden} && touch {hidden}/0001.snap && mount --bind {secret} {hidden}/0001.snap && exec "$@"'
    served = Served(tracer, mock(tracer, hidden, user=(*NOBODY, "unshare", "-Urm", "sh", "-c", script, "sh")).pid)
    assert b"wait_then_allocate" not in served.get("/", status=None)


@needs_root
@pytest.mark.alone
def test_a_collector_that_is_root_in_a_container_names_none_of_our_folders(public_tracer):
    tracer = public_tracer
    skip_without("unshare", "-m", "true")
    secret = secret_trace(tracer)
    hidden = ("unshare", "-m", "sh", "-c", f'mount -t tmpfs none {secret} && exec "$@"', "sh")
    served = Served(tracer, mock(tracer, secret, user=hidden).pid)
    assert b"wait_then_allocate" not in served.get("/", status=None)


@pytest.mark.alone
@pytest.mark.parametrize("answer, cause", [("sparse", "larger than the limit"), ("fifo", "no file in memory"), ("nothing", "no sign of life")])
def test_a_live_view_that_is_huge_or_never_comes(tracer, answer, cause):
    process = mock(tracer, answer=answer, user=())
    assert cause in tracer.mtracer("top", process.pid, status=2).stderr
    served = Served(tracer, process.pid)
    assert served.metrics() == {("up", process.pid): 0} and served.stop() == ""


@pytest.mark.alone
def test_a_collector_of_another_version_gets_a_clear_message(tracer):
    process = mock(tracer, version=VERSION - 1, user=())
    for command in ("snap", "leaks", "top"):
        assert "of another version than this mtracer" in tracer.mtracer(command, process.pid, status=2).stderr
    assert "of another version" in tracer.mtracer("ps").stderr


def make_sparse(path):
    shutil.copy(FIXTURES / "format-1.snap", path)
    os.truncate(path, 3 << 30)


@pytest.mark.parametrize("name", ["0002.snap", "0002.massif"])
@pytest.mark.parametrize("make, cause",
                         [(os.mkfifo, "not a regular file"), (lambda path: path.symlink_to("/dev/zero"), "not a regular file"), (make_sparse, "hole")],
                         ids=["fifo", "device", "sparse"])
def test_what_only_has_the_name_of_a_snapshot_is_an_error(tracer, make, cause, name):
    directory = tracer.folder / "mtrace.app.1"
    directory.mkdir()
    (directory / "0001.snap").symlink_to(FIXTURES / "format-1.snap")
    make(directory / name)
    make(directory / "events.mtlog")
    for arguments in (("print", directory), ("diff", directory), ("print", directory / "0002"), ("print", tracer.folder, 2)):
        assert cause in tracer.mtracer(*arguments, status=2).stderr
    tracer.mtracer("events", directory, status=2)
    assert re.search(r"^0002 +cannot be read$", tracer.mtracer("list", directory, status=2).stdout, re.M)
    assert tracer.json("print", directory, 1)["totals"] == tracer.json("print", FIXTURES / "format-1.snap")["totals"]


def test_a_pipe_that_the_user_names_is_read(tracer):
    os.mkfifo(tracer.folder / "0002.snap")
    with subprocess.Popen(["cp", FIXTURES / "format-1.snap", tracer.folder / "0002.snap"]):
        assert tracer.json("print", "0002.snap")["totals"] == tracer.json("print", FIXTURES / "format-1.snap")["totals"]


@pytest.mark.plain
@pytest.mark.alone
def test_no_command_waits_for_a_collector_that_a_debugger_holds(tracer):
    process = tracer.case("calls", "wait_then_allocate").ready()
    collector = tracer.listed(process)["collector_pid"]
    debugger = tracer.start("gdb", "-nx", "-q", "-p", collector, "-ex", "echo ready\\n", LD_PRELOAD="")
    until(lambda: "ready" in debugger.stdout.readline())
    commands = [tracer.start(tracer.build / "mtracer", name, process.pid, LD_PRELOAD="") for name in ("snap", "pause", "leaks", "inspect", "top")]
    assert all("no sign of life" in command.finish(status=2).errors for command in commands)
    assert "is detached, but" in tracer.mtracer("detach", process.pid, status=2).stderr
    debugger.communicate("quit\ny\n")
    process.go().finish()


def status_of(pid):
    return dict(line.split(":\t", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines() if ":\t" in line)


def status_of_parser(tracer, function, *arguments):
    """Of the first process under mtracer to call that function of libdw's."""
    steps = ("set breakpoint pending on", "set detach-on-fork off", "set schedule-multiple on", "set non-stop on", f"break {function}", "run")
    script = """import gdb, os, signal
def report(event):
    if isinstance(event, gdb.BreakpointEvent):
        open("status", "w").write(open(f"/proc/{event.inferior_thread.ptid[0]}/status").read())
        for inferior in gdb.inferiors():
            inferior.pid and os.kill(inferior.pid, signal.SIGKILL)
        os._exit(0)
gdb.events.stop.connect(report)
"""
    (tracer.folder / "report.py").write_text(script)
    debugger = tracer.start("gdb", "-nx", "-q", "-x", "report.py", "-ex=handle SIGCONT nostop noprint pass", *(f"-ex={step}" for step in steps),
                            "--args", tracer.build / "mtracer", *arguments, LD_PRELOAD="")
    debugger.wait(timeout=120)
    return dict(line.split(":\t", 1) for line in (tracer.folder / "status").read_text().splitlines() if ":\t" in line)


@needs_root
@pytest.mark.parametrize("command, function", [("inspect", "dwarf_begin_elf"), ("attach", "dwfl_begin")])
def test_another_users_binaries_are_parsed_with_no_rights(public_tracer, command, function):
    tracer = public_tracer
    process = tracer.start(*NOBODY, tracer.compile("stops.c"), "has_short_threads", LD_PRELOAD="").ready()
    status = status_of_parser(tracer, function, command, process.pid)
    assert status["Uid"].split() == ["65534"] * 4 and int(status["CapPrm"], 16) == 0
    assert status["NoNewPrivs"] == "1" and status["Seccomp"] == "2"


@pytest.fixture
def stripped(public_tracer):
    """A program of nobody's, whose debug link leads to a file that only root can read."""
    tracer = public_tracer
    program = tracer.compile("stops.c")
    (tracer.folder / "private").mkdir(mode=0o700)
    sh("sh", "-ec", "objcopy --only-keep-debug stops private/stops.debug; objcopy -S -x --add-gnu-debuglink=private/stops.debug stops; strip stops;"
       "ln -s private/stops.debug; chown 65534 stops", cwd=tracer.folder)
    return program


@needs_root
@pytest.mark.parametrize("settings", [{"LD_PRELOAD": ""}, {"only": "stops"}], ids=["untraced", "traced"])
def test_a_scan_reads_only_their_debug_files_and_those_that_our_user_chose(public_tracer, stripped, settings):
    tracer = public_tracer
    process = tracer.start(*NOBODY, stripped, "has_short_threads", **settings).ready()
    assert "kept_by_a_global" not in tracer.mtracer("inspect", process.pid).stdout
    assert "kept_by_a_global (stops.c" in tracer.mtracer("inspect", process.pid, "--debug-dir", "private").stdout
    (tracer.folder / "private").chmod(0o755)
    assert "kept_by_a_global (stops.c" in tracer.mtracer("inspect", process.pid).stdout


@needs_root
def test_symbolize_reads_only_their_debug_files_and_follows_none_of_their_links(public_tracer, stripped):
    tracer = public_tracer
    process = tracer.start(*NOBODY, stripped, "has_short_threads", only="stops").ready()
    saved = Path(tracer.mtracer("snap", process.pid).stdout.strip())
    victim = tracer.folder / "private/victim"
    victim.write_text("mine")
    sh(*NOBODY, "ln", "-sf", victim, saved)
    for flags, has_names in (((), False), (("--debug-dir", "private"), True)):
        tracer.mtracer("symbolize", saved.parent, *flags)
        assert ("has_short_threads" in [name for stack in tracer.json("print", saved.parent, 1)["stacks"] for name in functions(stack)]) == has_names
    assert victim.read_text() == "mine" and {path.stat().st_uid for path in saved.parent.iterdir()} == {65534}


@needs_root
@pytest.mark.parametrize("user", [NOBODY, ("setpriv", "--bounding-set=-sys_admin,-sys_ptrace,-dac_read_search,-dac_override")], ids=["nobody", "root"])
def test_a_collector_outside_keeps_few_rights_and_is_started_once(public_tracer, stripped, user):
    tracer = public_tracer
    skip_without("unshare", "-m", "true")
    repeater = tracer.compile("repeats_launch.c", "-shared", "-fPIC", "-I", ROOT / "lib", name="repeater.so")
    hidden = ("unshare", "-m", "sh", "-c", 'mount -t tmpfs none private && exec "$@"', "sh")
    process = tracer.start(*hidden, *user, "env", f"LD_PRELOAD={repeater}", stripped, "allocates_on_request", LD_PRELOAD="").ready()
    tracer.mtracer("attach", process.pid, "--scan")
    [collector] = sh("pgrep", "-f", f"mtrace-collector {process.pid} ").stdout.split()
    status = status_of(collector)
    ptrace, read_search, checkpoint_restore = 1 << 19, 1 << 2, 1 << 40
    assert not (int(status["CapPrm"], 16) | int(status["CapBnd"], 16)) & ~(ptrace | read_search | checkpoint_restore) and status["NoNewPrivs"] == "1"
    report = tracer.snap(process.go().ready())
    [stack] = [stack for stack in report["stacks"] if stack["live_bytes"] == 4321]
    assert "during" not in functions(stack) and "__libc_start_main" in " ".join(functions(stack))
    assert report["completed_live_bytes"] >= 4321 and tracer.directory(process).stat().st_uid == 0
    assert "kept_by_a_global" not in tracer.mtracer("holders", tracer.directory(process)).stdout
    until(lambda: not children_of(collector))
