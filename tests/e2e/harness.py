"""Builds test programs, runs them under the tracer, and reads what it wrote."""

import contextlib
import fcntl
import json
import os
import pty
import re
import shutil
import signal
import struct
import subprocess
import termios
import threading
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
PROGRAMS = ROOT / "tests/programs"
FIXTURES = ROOT / "tests/fixtures"
SAMPLES = ROOT.parent / "shared/samples"  # other people's files, if they are there
WORKLOADS = ROOT / "bench/workloads"
PLAIN_BUILD = Path(os.environ.get("TEST_BUILD", ROOT / "build")).resolve()
SANITIZED_BUILD = Path(os.environ.get("TEST_SANITIZED_BUILD", PLAIN_BUILD)).resolve()
PYTHON = "/usr/bin/python3"
NOBODY = ("setpriv", "--reuid=65534", "--regid=65534", "--clear-groups")
AS_PID_1 = ("unshare", "-Urpf", "--mount-proc")
PAGE_FIGURES = ("resident_bytes", "private_bytes", "copied_bytes")
TIMEOUT = int(os.environ.get("TEST_TIMEOUT", 120))

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")


def sh(*command, **options):
    options = {"capture_output": True, "text": True, "errors": "replace", "timeout": TIMEOUT, **options}
    check = options.pop("check", True)
    result = subprocess.run([str(word) for word in command], **options)
    assert not check or result.returncode == 0, result.stderr
    return result


def until(condition, seconds=TIMEOUT):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.005)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@contextlib.contextmanager
def stopped(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(pid, signal.SIGCONT)


def children_of(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def status_kb(pid, field):
    return int(re.search(rf"{field}:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def on_terminal(command, environment, columns, rows=24):
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, env=environment):
        os.close(theirs)
        data = b""
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                data += chunk
    os.close(ours)
    return data.decode()


def skip_without(*command):
    """For what the kernel may forbid, such as namespaces."""
    if not shutil.which(command[0]) or sh(*command, check=False).returncode:
        pytest.skip(f"cannot run: {' '.join(command)}")


def memcheck(*command, **options):
    """Bytes and blocks, by memcheck's kind of loss."""
    errors = sh("valgrind", "--run-libc-freeres=no", "--run-cxx-freeres=no", *command, input="\n", **options).stderr
    return {kind: (int(size.replace(",", "")), int(count.replace(",", "")))
            for kind, size, count in re.findall(r"(\w+) lost: ([\d,]+) bytes in ([\d,]+) blocks", errors)}


def functions(stack):
    return [re.sub(r"\(.*", "", frame.get("function", "")) for frame in stack["frames"]]


def under(report, function, figure="live_bytes"):
    """The sum of a figure over the stacks that pass through a function."""
    return sum(stack[figure] for stack in report["stacks"] if function in functions(stack))


def live(report, function):
    return under(report, function), under(report, function, "live_blocks")


def line_of(path, text):
    return next(n for n, line in enumerate(path.read_text().splitlines(), 1) if text in line)


def is_finished(directory):
    with open(directory / "log") as log:
        try:
            fcntl.flock(log, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


class Traced(subprocess.Popen):
    def ready(self):
        watchdog = threading.Timer(TIMEOUT, os.killpg, (self.pid, signal.SIGKILL))
        watchdog.start()
        try:
            assert self.stdout.readline() == "ready\n", self.stderr.read()
        finally:
            watchdog.cancel()
        return self

    def go(self):
        self.stdin.write("\n")
        self.stdin.flush()
        return self

    def finish(self, status=0):
        self.output, self.errors = self.communicate(timeout=TIMEOUT)
        assert self.returncode == status, self.errors
        return self


class Tracer:
    def __init__(self, build, folder, compile_program):
        self.build, self.folder, self.compile = build, folder, compile_program
        self.started = []
        self.shim = build / "libmtrace.so"

    def environment(self, **settings):
        plain = {k: v for k, v in os.environ.items() if not k.startswith("MTRACE_") and k != "COLUMNS"}
        return plain | {k if k.isupper() else f"MTRACE_{k.upper()}": str(v) for k, v in settings.items()}

    def start(self, *command, preexec_fn=None, **settings):
        """Lower-case settings are MTRACE_ variables."""
        settings = {"LD_PRELOAD": self.shim, **settings}
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = Traced(
            [str(word) for word in command], cwd=self.folder, env=self.environment(**settings),
            text=True, errors="replace", start_new_session=True, preexec_fn=preexec_fn, **pipes,
        )
        self.started.append(process)
        return process

    def case(self, program, *arguments, **settings):
        return self.start(self.compile(f"{program}.c"), *arguments, **settings)

    def linked_with(self, source, *flags):
        """The flags that link a program with a library made from `source`."""
        return "-Wl,--no-as-needed", self.compile(source, "-shared", "-fPIC", *flags, name=f"lib{Path(source).stem}.so")

    def mtracer(self, *arguments, status=0, env=None, **options):
        result = sh(self.build / "mtracer", *arguments, cwd=self.folder, check=False,
                    env=self.environment(**(env or {})), **options)
        assert result.returncode == status, result.stderr
        return result

    def interrupted_mtracer(self, function, shell_command, *arguments):
        """Runs `shell_command` when mtracer first reaches `function`."""
        steps = ("unset environment COLUMNS", f"tbreak {function}", "run", f"shell {shell_command}", "continue")
        return sh("gdb", "-nx", "-batch", *(f"-ex={step}" for step in steps), "--args", self.build / "mtracer",
                  *arguments, cwd=self.folder, env=self.environment())

    def json(self, *arguments):
        return json.loads(self.mtracer(*arguments, "--json").stdout)

    def directories(self, pattern="*", least=0):
        """A child's collector may make its directory after the whole family has ended."""
        until(lambda: len(list(self.folder.glob(f"mtrace.{pattern}"))) >= least)
        return sorted(self.folder.glob(f"mtrace.{pattern}"))

    def directory(self, process):
        return until(lambda: self.directories(f"*.{getattr(process, 'pid', process)}"))[0]

    def wait_for(self, process, name):
        directory = process if isinstance(process, Path) else self.directory(process)
        until((directory / f"{name}.massif").exists)
        return directory

    def snapshot(self, process, name="exit"):
        return self.json("print", self.wait_for(process, name), name)

    def descendants(self, process, least=1):
        """The exit snapshot of every other process."""
        return [self.snapshot(directory) for directory in self.directories(least=least + 1) if directory != self.directory(process)]

    def exact_exit(self, process):
        report = self.snapshot(process.finish())
        assert report["exact"] and report["lost_events"] == 0 and process.errors == ""
        return report

    def snap(self, process, *options):
        return self.json("print", self.mtracer("snap", getattr(process, "pid", process), *options).stdout.strip())

    def listed(self, process):
        pid = getattr(process, "pid", process)
        return next((row for row in self.json("ps")["processes"] if row["pid"] == pid), None)

    def close(self):
        for process in self.started:
            if process.poll() is None:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
                process.wait()
            for pipe in (process.stdin, process.stdout, process.stderr):
                with contextlib.suppress(OSError):
                    pipe.close()
        for log in self.folder.rglob("mtrace.*/log"):
            assert not re.search("Sanitizer|runtime error", log.read_text(errors="replace")), log.read_text()


def check_massif(path):
    """ms_print reads it, and it keeps massif-visualizer's stricter rules. Returns its snapshots."""
    assert "Number of snapshots" in sh("ms_print", path).stdout
    text = Path(path).read_text()
    header = re.match(r"desc: [^#\n]+\ncmd: [^#\n]+\ntime_unit: (ms|i|B)\n", text)
    assert header and text.endswith("\n")
    snapshots = []
    for number, part in enumerate(text[header.end():].split("#-----------\nsnapshot=")[1:]):
        fields = re.match(
            rf"{number}\n#-----------\ntime=(\d+)\nmem_heap_B=(\d+)\nmem_heap_extra_B=\d+\n"
            r"mem_stacks_B=\d+\nheap_tree=(empty|detailed|peak)\n", part)
        assert fields, part[:200]
        lines = part[fields.end():].split("\n")[:-1]
        expected = [] if fields[3] == "empty" else [[1, int(fields[2])]]
        for line in lines:
            node = re.fullmatch(r"( *)n(\d+): (\d+) [^#]+", line)
            assert node and len(node[1]) == len(expected) - 1, line
            expected[-1][0] -= 1
            expected[-1][1] -= int(node[3])
            assert expected[-1][1] >= 0
            expected.append([int(node[2]), int(node[3])])
            while expected and not expected[-1][0]:
                expected.pop()
        assert not expected
        snapshots.append({"time": int(fields[1]), "bytes": int(fields[2]), "tree": fields[3]})
    assert snapshots and [s["time"] for s in snapshots] == sorted(s["time"] for s in snapshots)
    return snapshots
