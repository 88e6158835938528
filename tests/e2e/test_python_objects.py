"""Python's objects as blocks, and their holders in Python's words."""

import json
import re
import shutil

import pytest

from harness import PROGRAMS, PYTHON, sh
from pythons import each_version, versions
from test_inspect import core_of, untraced

SOURCES = PROGRAMS / "languages"
COUNT = 1000
# By the class of what is kept: its root, and steps that its path must have in that order.
KEEPERS = {
    "InDict": ("__main__.by_key", "dict"), "InKey": ("__main__.as_keys", "dict"), "InSet": ("__main__.members", "set"),
    "InDeque": ("__main__.queue", "deque"), "InOrdered": ("__main__.ordered", "OrderedDict"), "InTuple": ("__main__.pairs", "list", "tuple"),
    "InAttribute": ("__main__.plain", "Plain", ".pending", "list"), "InOwnDict": ("__main__.with_dict", "Plain", ".pending", "list"),
    "InSlot": ("__main__.slotted", "Slotted", ".waiting", "list"), "InClass": ("__main__.Registry.members", "list"),
    "InCache": ("__main__.Registry.total", "_lru_cache_wrapper", "dict", "tuple"), "InClosure": ("__main__.remember", "seen", "list"),
    "InDefault": ("__main__.with_default", ".__defaults__", "list"), "InGenerator": ("__main__.generator", "generate()", "received", "list"),
    "InLocal": ("pending tasks of main", "main()", "kept", "list"), "InOtherThread": ("other_thread", "collected", "list"),
    "InThreadLocal": ("__main__.per_thread", ".session", "list"), "InTask": ("pending tasks of serve", "Task", "serve()", "item"),
    "InTraceback": ("__main__.errors", "ValueError", "traceback", "fail()", "item"), "InChain": ("__main__.chain", "InChain"),
    "InGarbage": ("garbage that awaits the collector",),
}


def has_in_order(path, steps):
    rest = iter(path)
    return all(step in rest for step in steps)


def check_keepers(rows):
    for name, (root, *steps) in KEEPERS.items():
        own = [row for row in rows if row.get("type") == f"__main__.{name}"]
        assert sum(row["live_blocks"] for row in own) == COUNT, name
        for row in own:
            assert (row["root"]["name"], row["root"]["language"], row["confidence"]) == (root, "python", "sure"), row
            assert has_in_order(row["path"], steps), row


def counts_by_type(tracer, source):
    rows = tracer.json("holders", source, "--by", "type")["types"]
    return {row["type"]: row["live_blocks"] for row in rows if "type" in row}


@each_version
def test_every_way_of_keeping_is_named_and_the_collector_agrees(tracer, python):
    process = untraced(tracer, python, SOURCES / "keepers.py")
    report = tracer.json("inspect", process.pid, "--dir", "heap")
    assert report["exact"]
    report = tracer.json("holders", "heap")
    check_keepers(report["holders"])

    found = counts_by_type(tracer, "heap")
    tracked = {name.removeprefix("builtins."): count for name, count in json.loads((tracer.folder / "counts.json").read_text()).items()}
    own = [name for name in tracked if name.startswith(("__main__.", "asyncio.", "_asyncio.Task"))]
    assert len(own) > 25 and {name: found.get(name) for name in own} == {name: tracked[name] for name in own}
    for name in ("set", "collections.deque", "coroutine", "traceback"):
        assert found[name] == tracked[name], name
    for name in ("dict", "tuple", "list", "function", "cell"):  # the count itself had a few; and the collector leaves some out
        assert found[name] >= tracked[name] - 5, name

    (tracer.folder / "report.json").write_text(json.dumps(report))
    print("report.json", file=process.stdin, flush=True)
    steps = json.loads(process.stdout.readline())
    assert steps["false"] == [] and steps["confirmed"] > 100
    assert "hunter2" not in json.dumps(report)


@versions("debian", "3.13t")
def test_a_core_gives_the_same_holders(tracer, python):
    process = untraced(tracer, python, SOURCES / "keepers.py")
    tracer.mtracer("inspect", core_of(tracer, process), "--dir", "heap")
    check_keepers(tracer.json("holders", "heap")["holders"])


@pytest.mark.parametrize("settings", [{}, {"python": "objects"}, {"PYTHONMALLOC": "malloc"}, {"python": "objects", "sample": "4K"}], ids=str)
def test_a_traced_diff_has_the_holders_and_with_objects_their_lines(tracer, settings):
    process = tracer.start(PYTHON, SOURCES / "keepers.py", **settings).ready()
    tracer.mtracer("holders", process.pid)
    tracer.mtracer("holders", process.go().ready().pid)
    text = tracer.mtracer("diff", tracer.directory(process), "--by", "holder", "--top", 30, env={"COLUMNS": 200}).stdout
    row = re.search(r"__main__\.plain \(Plain\) > \.pending \(list\) > InAttribute\n(.*)", text)
    assert row and (not settings or "sample" in settings or re.search(r"made in .*items \(keepers.py:\d+\)", row[1])), text


def extension_for(tracer, python):
    headers = sh(python, "-c", "import sysconfig; print(sysconfig.get_path('include'))").stdout.strip()
    shutil.copy(tracer.compile("languages/leaked_reference.c", "-shared", "-fPIC", f"-I{headers}", name="ext.so"), tracer.folder)


@pytest.mark.plain
@versions("debian", "3.9", "3.13", "3.15")
@pytest.mark.parametrize("mode", ["frames", "objects"])
def test_a_leaked_reference_fails_the_gate_and_a_cycle_or_a_kept_one_does_not(tracer, python, mode):
    extension_for(tracer, python)
    gate = ("run", "--python", mode, "--leaks", "--fail-over", 0, "--dir")
    tracer.mtracer(*gate, "leaky", python, "-c", "import ext\nfor _ in range(1000): ext.leak([bytes(1000)])", status=1)
    lost = [row for row in tracer.json("holders", "leaky")["holders"] if row["root"]["kind"] == "lost" and row.get("type") == "bytes"]
    assert 990 <= sum(row["live_blocks"] for row in lost) <= 1000  # a stale word may hide a few
    tracer.mtracer(*gate, "clean", python, "-c", "import ext\nfor _ in range(1000): a = [bytes(1000)]; a.append(a); ext.keep(a)")


@pytest.mark.plain
def test_the_gate_on_a_pytest_suite(tracer):
    extension_for(tracer, PYTHON)
    gate = ("run", "--python", "objects", "--leaks", "--fail-over", 0, PYTHON, "-m", "pytest", "-q", "-p", "no:cacheprovider")
    (tracer.folder / "test_clean.py").write_text("import ext\ndef test_keeps(tmp_path): ext.keep({'path': tmp_path})\n")
    (tracer.folder / "test_leaky.py").write_text("import ext\ndef test_leaks():\n    for n in range(20): ext.leak({'n': n})\n")
    tracer.mtracer(*gate, "test_clean.py")
    assert "test_leaks (test_leaky.py:3)" in tracer.mtracer(*gate, "test_leaky.py", status=1, env={"COLUMNS": 200}).stderr


def test_paths_cross_between_python_and_c(tracer):
    extension_for(tracer, PYTHON)
    script = "import array, ext, sys\nclass Row: pass\next.keep([Row() for _ in range(500)])\n" \
             "buffers = [array.array('d', bytes(80_000)) for _ in range(50)]\nprint('ready', flush=True); sys.stdin.readline()"
    tracer.mtracer("inspect", untraced(tracer, PYTHON, "-c", script).pid, "--dir", "heap")
    rows = tracer.json("holders", "heap")["holders"]
    assert {(row["root"]["name"], row["live_blocks"]) for row in rows if row.get("type") == "__main__.Row"} == {("kept", 500)}
    assert 4_000_000 <= sum(row["live_bytes"] for row in rows if row["root"]["name"] == "__main__.buffers") <= 4_400_000


def test_a_build_that_cannot_be_read_gives_native_holders_and_a_note(tracer):
    process = untraced(tracer, PYTHON, "-X", "dev", SOURCES / "keepers.py")
    tracer.mtracer("inspect", process.pid, "--dir", "heap")
    report = tracer.json("holders", "heap")
    assert "objects cannot be read" in str(report["notes"]) and not any("language" in row["root"] for row in report["holders"])


def test_a_line_that_only_has_reused_objects_is_marked(tracer):
    script = ("import sys\nkept = []\ndef passing(): return [[] for _ in range(60)]\ndef keeping(): return [([], str(n)) for n in range(10, 60)]\n"
              "while True:\n    for _ in range(200): passing(); kept.append(keeping())\n    print('ready', flush=True); sys.stdin.readline()")
    (tracer.folder / "reuse.py").write_text(script)
    process = tracer.start(PYTHON, "reuse.py", python="objects").ready()
    tracer.mtracer("holders", process.pid)
    tracer.mtracer("holders", process.go().ready().pid)
    text = tracer.mtracer("diff", tracer.directory(process), env={"COLUMNS": 200}).stdout
    assert re.search(r"passing \(reuse.py:3\).*\n +may be another line's", text)
    assert re.search(r"keeping \(reuse.py:4\).*\n(?! +may be)", text)


def first_row(tracer, process, name="exit"):
    text = tracer.mtracer("print", tracer.wait_for(process, name), name, env={"COLUMNS": 200}).stdout
    return re.search(r"where\n.*?\d  (\D.*)", text)[1]


@pytest.mark.parametrize("growth, row_count", [("batches += [Batch() for _ in range(50)]", 1),
                                               ("batches += [Batch() for _ in range(50)]; batches[0].rows += [Row() for _ in range(20000)]", 2)])
def test_an_inner_container_has_a_row_only_if_it_grew(tracer, growth, row_count):
    (tracer.folder / "batches.py").write_text(f"""
class Row: pass
class Batch:
    def __init__(self):
        self.rows = [Row() for _ in range(200)]
        self.text = bytes(5000)
batches = [Batch() for _ in range(100)]
input("ready\\n")
{growth}
input("ready\\n")
""")
    process = tracer.start(PYTHON, "batches.py", LD_PRELOAD="").ready()
    tracer.mtracer("inspect", process.pid, "--dir", "heap")
    tracer.mtracer("inspect", process.go().ready().pid, "--dir", "heap")
    rows = [finding["summary"] for finding in tracer.json("why", "heap")["findings"] if finding["summary"].startswith("__main__.batches")]
    assert len(rows) == row_count and rows[-1] == "__main__.batches (list) keeps 50 more Batch"


def test_a_fold_keeps_the_users_line(tracer):
    (tracer.folder / "deep.py").write_text(
        "import copy, os\nkept = []\nfor n in range(6000): exec(compile('kept.append(bytes(600))', f'<frozen {n}>', 'exec'))\n"
        "def leak(): kept.append(copy.deepcopy([[[[bytearray(9_000_000)]]]]))\nleak()\nos._exit(0)")
    process = tracer.start(PYTHON, "deep.py", memory="1M").finish()
    assert re.match(r"leak \(deep.py:4\) < .*<module> \(deep.py:5\) < \(folded\)", first_row(tracer, process))


def test_whose_code_a_line_is_goes_by_the_interpreters_own_library(tracer):
    folder = tracer.folder / "lib/python3.11"
    folder.mkdir(parents=True)
    (folder / "cart.py").write_text("import copy\ndef keep(): return copy.copy(bytearray(5_000_000))")
    (tracer.folder / "main.py").write_text("import cart, os\nexec('def rule(): return cart.keep()')\nkept = rule()\nos._exit(0)")
    process = tracer.start(PYTHON, "main.py", PYTHONPATH=folder).finish()
    assert first_row(tracer, process) == "keep (cart.py:2) < rule (<string>:1) < <module> (main.py:3)"


@versions("3.14")
def test_lines_under_the_jit(tracer, python):
    (tracer.folder / "jit.py").write_text("import os\nkept = []\ndef grow():\n    for _ in range(3_000_000): kept.append(None)\ngrow()\nos._exit(0)")
    assert first_row(tracer, tracer.start(python, "jit.py", PYTHON_JIT=1).finish()) == "grow (jit.py:4) < <module> (jit.py:5)"


@versions("3.9", "3.12")
def test_objects_stay_exact_while_tracemalloc_comes_and_goes(tracer, python):
    script = ("import tracemalloc\nfor _ in range(20):\n    x = [bytes(600) for _ in range(300)]; tracemalloc.start(3)\n"
              "    y = [bytes(600) for _ in range(300)]; y = x = None; y = [bytes(600) for _ in range(300)]; tracemalloc.stop(); y = None")
    process = tracer.start(python, "-c", script, python="objects").finish()
    assert tracer.json("print", tracer.wait_for(process, "exit"), "--focus", "nothing")["exact"]


@versions("3.13")
def test_objects_that_mimalloc_hides_make_a_gate_incomplete(tracer, python):
    command = ("run", "--fail-over", "5M", python, "-c", "import os; kept = bytearray(9_000_000); os._exit(0)")
    assert "PYTHONMALLOC=mimalloc" in tracer.mtracer(*command, env={"PYTHONMALLOC": "mimalloc"}, status=125).stderr


def test_attributes_that_are_made_of_data_have_no_names(tracer):
    script = """import os, types
class Store: pass
one, other = Store(), types.SimpleNamespace(**{"key" + os.environ["SECRET"]: [bytearray(9999) for _ in range(99)]})
setattr(one, "attribute" + os.environ["SECRET"], [bytearray(9999) for _ in range(99)])
def spell(): one.spelled = [bytearray(9999) for _ in range(99)]
spell(); print("ready", flush=True); input()"""
    text = json.dumps(tracer.json("holders", untraced(tracer, PYTHON, "-c", script, SECRET="hunter2").pid))
    assert ".spelled" in text and "__main__.other" in text and "hunter2" not in text
