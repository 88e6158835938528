"""Other tools' files, in every form that people have them, and bad ones."""

import bz2
import csv
import gzip
import lzma
import re

import pytest
from harness import FIXTURES, SAMPLES, sh, under

ROWS = list(csv.DictReader((SAMPLES / "expected.tsv").open(), delimiter="\t")) if SAMPLES.exists() else []
MASSIF = (FIXTURES / "ramp.massif").read_bytes()
DUMP = (FIXTURES / "ramp.ms_print.txt").read_bytes()
HEAD = "desc: x\ncmd: y\ntime_unit: i\nsnapshot=0\ntime=0\nmem_heap_B=9\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=detailed\n"


def write(tracer, data, name="input"):
    (tracer.folder / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    return name


@pytest.mark.skipif(not ROWS, reason="the folder of other people's samples is absent")
@pytest.mark.parametrize("row", ROWS or [None], ids=lambda row: row and row["file"])
def test_samples_agree_with_their_expected_figures(tracer, row):
    path = SAMPLES / row["file"]
    if row["kind"] == "callgrind":
        assert "callgrind's format" in tracer.mtracer("print", path, status=2).stderr
        return
    snapshots = tracer.json("list", path)["snapshots"]
    if row["kind"] == "xtree":
        totals = list(tracer.json("print", path)["totals"].values())
        assert [len(snapshots), len(totals), totals[-1], max(totals)] == [
            1, int(row["snapshots"]), int(row["last_mem_heap_B"]), int(row["max_mem_heap_B"])]
        return
    peak = next(((s["name"], str(s["live_bytes"])) for s in snapshots if s["peak"]), ("-", "-"))
    assert peak == (row["peak_snapshot"], row["peak_mem_heap_B"])
    trees = [s for s in snapshots if s["has_tree"]]
    assert [len(snapshots), len(trees), snapshots[-1]["live_bytes"], max(s["live_bytes"] for s in snapshots)] == [
        int(row[key]) for key in ("snapshots", "with_trees", "last_mem_heap_B", "max_mem_heap_B")]
    report = tracer.json("print", path, *([trees[0]["name"]] if trees else []))
    assert sum(stack["live_bytes"] for stack in report["stacks"]) == (trees or snapshots[-1:])[0]["live_bytes"]
    largest = row["first_max_total_snapshot"]
    if snapshots[int(largest)]["has_tree"]:
        report = tracer.json("print", path, largest)
        assert report["totals"]["live_bytes"] + sum(report.get("memory", {}).values()) == int(row["max_total_B"])
    for command in ("print", "list", *(("trend", "diff") if len(trees) > 2 else ())):
        assert tracer.mtracer(command, path).stdout


FORMS = {
    "gzip": gzip.compress, "bzip2": bz2.compress, "xz": lzma.compress,
    "zstd": lambda data: sh("zstd", input=data, text=False, errors=None).stdout,
    "joined_gzip": lambda data: gzip.compress(data[:99]) + gzip.compress(data[99:]),
    "crlf": lambda data: data.replace(b"\n", b"\r\n"), "bom": lambda data: b"\xef\xbb\xbf" + data,
    "blank_lines": lambda data: b"\n" + data.replace(b"\n", b"\n\n"), "no_final_newline": bytes.rstrip,
    "trailing_blanks": lambda data: data.replace(b"\n", b" \t\n"),
}


@pytest.mark.parametrize("original", [MASSIF, DUMP], ids=["massif", "ms_print"])
@pytest.mark.parametrize("form", FORMS)
def test_ordinary_variations_read_as_the_clean_file_does(tracer, original, form):
    clean = tracer.mtracer("trend", write(tracer, original), "--json").stdout
    with open(tracer.folder / write(tracer, FORMS[form](original), "other.txt")) as file:
        assert tracer.mtracer("trend", "-", "--json", stdin=file).stdout == clean


@pytest.mark.parametrize("original", [MASSIF, DUMP], ids=["massif", "ms_print"])
@pytest.mark.parametrize("spoil, cause", [(lambda data: data.replace(b"\n", b"\r"), "line 1: its lines end with CR alone"),
                                          (lambda data: data + b"\x1a", "Ctrl-Z")], ids=["cr", "ctrl_z"])
def test_text_that_no_tool_writes_gets_a_clear_error(tracer, original, spoil, cause):
    assert cause in tracer.mtracer("print", write(tracer, spoil(original), "other.txt"), status=2).stderr


def test_a_dump_past_100_snapshots_holds_what_its_massif_file_does(tracer):
    lists = [tracer.json("list", FIXTURES / name)["snapshots"] for name in ("ramp.massif", "ramp.ms_print.txt")]
    assert lists[0] == lists[1] and len(lists[0]) > 100
    diff = tracer.json("diff", FIXTURES / "ramp.massif", "peak", FIXTURES / "ramp.ms_print.txt", "peak")
    assert diff["stacks"] == []


def test_valgrinds_xtree_and_pages(tracer):
    program = tracer.compile("inlines.c")
    sh("valgrind", "--tool=massif", "--xtree-memory=full", "--xtree-memory-file=x.ms", program, cwd=tracer.folder)
    report = tracer.json("print", "x.ms")
    assert list(report["totals"].values()) == [5000, 1, 5000, 1, 0, 0]
    assert [(f["function"], "inlined" in f) for f in report["stacks"][0]["frames"]] == [
        ("innermost", True), ("middle", True), ("outer", False), ("main", False)]
    sh("valgrind", "--tool=massif", "--pages-as-heap=yes", "--massif-out-file=pages", program, cwd=tracer.folder)
    assert "mapped pages" in tracer.mtracer("print", "pages").stdout


def test_heaptracks_export_with_its_header_last_and_children_missing(tracer):
    listing = tracer.json("list", FIXTURES / "heaptrack-form.massif")
    assert (listing["time_unit"], [(s["time"], s["live_bytes"]) for s in listing["snapshots"]]) == ("s", [(0.01, 500), (0.25, 900)])
    assert "only totals" in tracer.mtracer("print", FIXTURES / "heaptrack-form.massif").stdout


def test_a_snapshot_with_no_tree_names_those_that_have_one(tracer):
    trees = [s["name"] for s in tracer.json("list", FIXTURES / "ramp.massif")["snapshots"] if s["has_tree"]]
    assert re.search(f"no tree.* {trees[0]}, {trees[1]}", tracer.mtracer("print", FIXTURES / "ramp.massif", 1, status=2).stderr)
    assert tracer.json("print", FIXTURES / "ramp.massif")["name"] == trees[-1]


def test_a_path_that_comes_out_from_under_the_threshold_carries_a_warning(tracer):
    before = HEAD + "n1: 9 root\n n0: 9 in 3 places, all below massif's threshold (1.00%)\n"
    after = HEAD + "n2: 9 root\n n0: 5 0x1: grown (a.c:1)\n n0: 4 in 2 places, all below massif's threshold (1.00%)\n"
    names = write(tracer, before, "a"), write(tracer, after, "b")
    text = tracer.mtracer("diff", *names).stdout
    assert "warning: massif's threshold hid 9 B before" in text and "+5 B? grown" in text
    report = tracer.json("diff", *names)
    assert report["stacks"][0]["may_be_hidden"] and under(report, "grown") == 5 and not report["exact"]


@pytest.mark.parametrize("data, message", [
    (lambda: HEAD + "n2: 9 root\n n0: 4 0x1: f (a.c:1)\n", "line 11: the file is cut short inside snapshot 0"),
    (lambda: HEAD + "n1: 9 root\n n0: 9 0x1: f (a.", "line 11: the file is cut short"),
    (lambda: HEAD + "n1: 9 root\n n0: 10 0x1: f (a.c:1)\n", "line 11: this node has 10 bytes"),
    (lambda: HEAD.replace("=9", "=-9"), "line 6: expected a number"),
    (lambda: HEAD.replace("=9", "=" + "9" * 30), "limit of 2^61"),
    (lambda: MASSIF + MASSIF, "a second file starts here"),
    (lambda: DUMP[:len(DUMP) // 2].rpartition(b"\n")[0], "cut short"),
    (lambda: gzip.compress(MASSIF)[:-30], "gzip data is cut short at byte"),
    (lambda: lzma.compress(MASSIF)[:200] + bytes(200), "xz data is corrupt near byte"),
    (lambda: HEAD + "n1: 9 f\n" * 10002, "deeper than the limit"),
    (lambda: gzip.compress(HEAD.encode() + b"x" * (17 << 20), 1), "line 10 is longer than the limit"),
    (lambda: bz2.compress(MASSIF) + bz2.compress((b"#" * 9999 + b"\n") * 1000) * 5000, "unpacks to more than the limit"),
], ids=range(12))
def test_bad_input_names_the_file_the_place_and_the_cause(tracer, data, message):
    result = tracer.mtracer("print", write(tracer, data()), status=2)
    assert "cannot read input: " in result.stderr and message in result.stderr and not result.stdout
