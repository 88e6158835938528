"""Frames of Python, JavaScript and Java."""

import ast
import collections
import json
import re
import shutil
from pathlib import Path

import pytest

from harness import PROGRAMS, PYTHON, ROOT, check_massif, children_of, functions, line_of, sh, under
from pythons import each_version

SOURCES = PROGRAMS / "languages"


def lines(stack):
    return [(frame["function"], frame["file"], frame.get("line")) for frame in stack["frames"] if frame.get("language") == "python"]


def first_row(tracer, *arguments):
    return re.search(r"where\n.*?\d  (\D.*)", tracer.mtracer(*arguments, env={"COLUMNS": 200}).stdout)[1]


@each_version
def test_the_offsets_are_those_of_the_headers(version, python, compile_program):
    headers = sh(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout.strip()
    sh(compile_program("python_layout.c", f"-I{ROOT}", f"-I{ROOT}/lib", f"-I{headers}", ROOT / "lib/python/layout.c"))
    if version == "3.15":  # which has no free-threaded package, but the same headers
        sh(compile_program("python_layout.c", "-DPy_GIL_DISABLED=1", f"-I{ROOT}", f"-I{ROOT}/lib", f"-I{headers}", ROOT / "lib/python/layout.c"))


def at_exit(tracer, process, function):
    """Only the stacks through that function, since all of an import's make very much JSON."""
    return tracer.json("print", tracer.wait_for(process, "exit"), "exit", "--focus", function)


def check_tracebacks(tracer, pid):
    report = at_exit(tracer, pid, "probe")
    found = collections.Counter()
    for stack in report["stacks"]:
        if stack["live_bytes"] >= 1_000_000 and lines(stack)[:1] and lines(stack)[0][0] == "probe":
            assert lines(stack)[0][2] == line_of(SOURCES / "tracebacks.py", "malloc(size)")
            found[tuple(lines(stack)[1:])] += stack["live_blocks"]
            check_order(stack)
    expected = ast.literal_eval((tracer.folder / f"expected.{pid}").read_text())
    assert len(expected) > 280 and found == collections.Counter(tuple(map(tuple, path)) for path in expected)
    return report


def check_order(stack):
    """qsort stands between the callback and the function that called it."""
    order = "".join("q" if "qsort" in frame.get("function", "") else
                    "" if "language" not in frame else {"<lambda>": "l", "by_callback": "c"}.get(frame["function"], "-")
                    for frame in stack["frames"])
    assert "q" not in re.sub("lq+c", "", order) and not re.search("(?<!q)c", order), order


@pytest.mark.plain
@each_version
@pytest.mark.parametrize("mode", ["frames", "objects"])
def test_stacks_are_the_interpreters_own_tracebacks(tracer, version, python, mode):
    process = tracer.start(python, "-W", "ignore", SOURCES / "tracebacks.py", "expected", python=mode, depth=512, children="all").ready().go().finish()
    pids = [int(path.suffix[1:]) for path in tracer.folder.glob("expected.*")]
    assert len(pids) == 2 and process.errors == ""
    for pid in pids:
        report = check_tracebacks(tracer, pid)
        assert report["exact"] and ("MTRACE_PYTHON=objects" in str(report.get("notes"))) == (mode == "frames" and not version.endswith("t"))


@pytest.mark.plain
@each_version
def test_an_attach_gives_the_same_stacks_after_a_detach(tracer, python):
    process = tracer.start(python, "-W", "ignore", SOURCES / "tracebacks.py", "expected", LD_PRELOAD="").ready()
    tracer.mtracer("attach", process.pid, "--python", "objects", "--dir", "first")
    tracer.mtracer("detach", process.pid)
    tracer.mtracer("attach", process.pid, "--python", "objects", "--depth", 512)
    check_tracebacks(tracer, process.go().finish().pid)


FORKS_AND_KEEPS = """import os, sys
def keep():
    return [bytes(167) for _ in range(1000)]
if not os.fork():
    for _ in range(2):
        print("ready", flush=True)
        sys.stdin.readline()
        kept = keep()
    os._exit(0)
os.wait()
"""


@pytest.mark.plain
def test_an_attach_to_a_child_that_was_left_untraced_follows_python_afresh(tracer):
    process = tracer.start(PYTHON, "-c", FORKS_AND_KEEPS, children="none").ready()
    [child] = children_of(process.pid)
    tracer.mtracer("attach", child, "--python", "objects")
    process.go().ready()
    report = tracer.snap(child)
    assert sum(stack["live_blocks"] for stack in report["stacks"] if ("keep", "<string>", 3) in lines(stack)
               and stack["live_bytes"] == 200 * stack["live_blocks"]) == 1000
    assert "native only" not in str(report.get("notes"))
    process.go().finish()


@pytest.mark.plain
def test_a_leak_gate_never_passes_on_objects_that_were_only_sampled(tracer):
    leak = "import ctypes\nfor _ in range(5000): ctypes.pythonapi.Py_IncRef(ctypes.py_object(bytes(167)))"
    gate = ("run", "--leaks", "--fail-over", "500K", "--python", "objects")
    tracer.mtracer(*gate, PYTHON, "-c", leak, status=1)
    tracer.mtracer(*gate, "--sample", "1K", PYTHON, "-c", leak, status=1)
    tracer.mtracer(*gate, "--sample", "1K", PYTHON, "-c", leak, status=1, env={"PYTHONMALLOC": "malloc"})


def two_snapshots(tracer, *command, **settings):
    process = tracer.start(*command, **settings).ready()
    tracer.mtracer("snap", process.pid)
    tracer.mtracer("snap", process.go().ready().pid)
    return tracer.directory(process)


@each_version
def test_bytes_by_line_agree_with_tracemalloc(tracer, python):
    script = SOURCES / "objects.py"
    expected = {int(line): size for line, size in json.loads(sh(python, script, "measure").stdout).items()}
    diff = tracer.json("diff", two_snapshots(tracer, python, script, python="objects"), 1, 2)
    found = collections.Counter()
    for stack in diff["stacks"]:
        found[lines(stack)[0][2] if lines(stack) else None] += stack["live_bytes"]
    assert sum(size > 1e6 for size in expected.values()) == 5
    for line in range(line_of(script, "texts ="), line_of(script, "passing =") + 1):
        assert found[line] == pytest.approx(expected.get(line, 0), abs=16_000), line  # but for Python's free lists
    assert diff["exact"] and abs(diff["memory"]["mapped_bytes"]) < 100_000  # no arena counts again


def test_every_view_has_the_users_line(tracer):
    script = tracer.folder / "service.py"
    script.write_text("import copy, sys\ndef main():\n    return copy.deepcopy(bytearray(9_000_000))\n"
                      "for _ in range(2):\n    print('ready', flush=True); input(); kept = main(), [str(n) for n in range(250_000)]\n")
    directory = two_snapshots(tracer, PYTHON, script)
    assert first_row(tracer, "diff", directory, "--metric", "live_bytes") == "main (service.py:3) < <module> (service.py:5)"
    text = tracer.mtracer("diff", directory).stdout
    assert re.search(r"direct mappings \+1\d\.\d MB\nmainly .*service.py:5.*\n.*where\n.* mapping  <\w+> \(service.py:5\).*\n.* heap  main \(service.py:3\)",
                     text)
    assert "MTRACE_PYTHON=objects" in text
    evaluator = r"(_PyEval_EvalFrameDefault( \(\S+\))?|python[\d.]+\+0x\w+)"  # its cold part has no symbol in a stripped file
    assert re.search(rf"deepcopy \(copy.py:\d+\).* < <module> \(service.py:5\) < {evaluator} < PyEval_EvalCode",
                     tracer.mtracer("diff", directory, "--full").stdout)
    for option, expected in (("--focus", 9_000_001), ("--ignore", 0)):
        assert under(tracer.json("diff", directory, option, "*/copy.py"), "deepcopy") // 10_000 == expected // 10_000
    for rule in ("leak:deepcopy", "{\nx\nMemcheck:Leak\n...\nfun:deepcopy\nfun:main\n}"):
        (tracer.folder / "rules").write_text(rule + "\n")
        assert not under(tracer.json("diff", directory, "--suppressions", "rules"), "deepcopy")
    assert re.match(r"python3\.\d+$", re.search(r"module\n.*  (\S+)", tracer.mtracer("diff", directory, 1, 2, "--by", "module").stdout)[1])
    check_massif(directory / "0002.massif")
    assert "main (service.py:3)" in sh("ms_print", directory / "0002.massif").stdout
    tracer.mtracer("export", directory, "--format", "pprof", "-o", "heap.pb")
    assert re.search(r"main \S*service.py:3", sh("go", "tool", "pprof", "-top", "-lines", "-cum", tracer.folder / "heap.pb").stdout)
    assert "<module>;main" in tracer.mtracer("export", directory, "--format", "folded").stdout
    assert re.search(r"9\.0 MB .*> main\(\)", tracer.mtracer("holders", directory.suffix[1:], env={"COLUMNS": 200}).stdout)
    script.write_text("\n\n" + script.read_text().replace("9_000", "11_000"))
    later = two_snapshots(tracer, PYTHON, script)
    across = tracer.json("diff", directory / "0002.snap", later / "0002.snap")["stacks"]
    assert [stack["live_bytes"] for stack in across if abs(stack["live_bytes"]) > 100_000] == [2_000_000]


def test_a_service_that_is_all_installed_shows_its_own_package(tracer):
    (tracer.folder / "site-packages").mkdir()
    (tracer.folder / "site-packages/shop.py").write_text("import copy\ndef run():\n    global kept; kept = copy.copy(bytearray(9_000_000))\n")
    (tracer.folder / "bin").mkdir()
    (tracer.folder / "bin/shop").write_text("import shop\nshop.run()\n")
    process = tracer.start(PYTHON, "bin/shop", PYTHONPATH=tracer.folder / "site-packages").finish()
    assert first_row(tracer, "print", tracer.wait_for(process, "peak"), "peak") == "run (shop.py:3)"


@pytest.mark.parametrize("mode", ["frames", "objects", "off"])
def test_an_interpreter_that_is_loaded_and_unloaded(tracer, mode):
    library = sh(PYTHON, "-c", "import sysconfig; print(sysconfig.get_config_var('INSTSONAME'))").stdout.strip()
    report = at_exit(tracer, tracer.case("languages/embedder", library, python=mode).finish(), "PyRun_SimpleString*")
    large = [stack for stack in report["stacks"] if stack["allocated_bytes"] // max(stack["allocated_blocks"], 1) // 1000 == 3000]
    assert sum(stack["allocated_blocks"] for stack in large) == 2 and all("main" in functions(stack) for stack in large)
    assert all(lines(stack) == [("grow", "<string>", 2), ("<module>", "<string>", 3)] * (mode != "off") for stack in large)


def test_an_unknown_version_gives_native_stacks_and_a_note(tracer):
    report = tracer.exact_exit(tracer.start(tracer.compile("languages/unknown_python.c", "-rdynamic"), python="objects"))
    assert under(report, "_PyEval_EvalFrameDefault") == 77 and "stacks are native only" in report["notes"][0]


def test_objects_say_so_when_the_interpreter_has_replaced_the_hooks(tracer):
    report = at_exit(tracer, tracer.start(PYTHON, "-X", "dev", "-c", "pass", python="objects").finish(), "<module>")
    assert "objects are not recorded" in report["notes"][0]


@each_version
def test_threads_that_allocate_while_the_interpreter_shuts_down(tracer, python):
    script = ("import threading, time, zlib\ndef work():\n    while True: zlib.compress(bytes(6000))\n"
              "for _ in range(8): threading.Thread(target=work, daemon=True).start()\ntime.sleep(0.02)")
    for mode in ("frames", "objects"):
        process = tracer.start(python, "-c", script, python=mode).finish()
        report = at_exit(tracer, process, "work")
        assert report["exact"] and under(report, "work", "allocated_blocks") and process.errors == ""


@pytest.fixture
def perf_maps(tracer):
    yield
    for process in tracer.started:
        Path(f"/tmp/perf-{process.pid}.map").unlink(missing_ok=True)


@pytest.mark.parametrize(("how", "name"), [("own", "rule \033[1m7"), ("old", None), ("link", None)])
def test_generated_code_is_followed_within_the_stack_and_named_by_its_own_map(tracer, perf_maps, how, name):
    process = tracer.case("languages/jit", how)
    report = tracer.exact_exit(process)
    stacks = [stack for stack in report["stacks"] if stack["live_bytes"] == 1000]
    assert len(stacks) == 2 and "\033" not in tracer.mtracer("print", tracer.directory(process)).stdout
    for stack in stacks:
        assert (stack["frames"][0]["language"], stack["frames"][0].get("function")) == ("jit", name)
        assert functions(stack)[1] == "run_script" and "truncated" not in stack


def test_node(tracer, perf_maps):
    flags = ["--perf-basic-prof", "--interpreted-frames-native-stack"]
    directory = two_snapshots(tracer, "node", *flags, SOURCES / "buffers.js")
    assert first_row(tracer, "diff", directory).startswith("keepBuffer (buffers.js:2) < serve")
    diff = tracer.json("diff", directory)
    assert {"function": "keepBuffer", "language": "javascript"}.items() <= next(
        frame for frame in diff["stacks"][0]["frames"] if frame.get("file", "").endswith("buffers.js")).items()
    assert under(diff, "keepBuffer") >= 100 * 65536 and "--perf" not in str(diff.get("notes"))
    assert " ".join(flags) in str(tracer.json("diff", two_snapshots(tracer, "node", SOURCES / "buffers.js"))["notes"])


def test_node_keeps_its_names_after_an_attach(tracer):
    """Its executable has gaps between its segments."""
    process = tracer.start("node", SOURCES / "buffers.js", LD_PRELOAD="").ready()
    tracer.mtracer("attach", process.pid)
    report = tracer.snap(process.go().ready())
    assert re.match("(lib)?node", report["stacks"][0]["frames"][0]["module"]) and "--perf-basic-prof" in str(report["notes"])


def test_java(tracer, perf_maps):
    shutil.copy(SOURCES / "Buffers.java", tracer.folder)
    sh("javac", "Buffers.java", cwd=tracer.folder)
    process = tracer.start("java", "-Xbatch", "-XX:+PreserveFramePointer", "-XX:+UnlockDiagnosticVMOptions",
                           "-XX:+DumpPerfMapAtExit", "Buffers").finish()
    assert first_row(tracer, "print", tracer.wait_for(process, "exit"), "exit").startswith("Buffers.keepBuffer")
    report = tracer.snapshot(process)
    assert any(frame.get("language") == "java" for frame in report["stacks"][0]["frames"]) and "jcmd" not in str(report.get("notes"))
    assert "-XX:+PreserveFramePointer" in str(tracer.snapshot(tracer.start("java", "Buffers").finish())["notes"])
