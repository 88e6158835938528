"""Views, diffs across builds, trends and exports."""

import csv
import gzip
import io
import re

import pytest
from harness import PYTHON, check_massif, on_terminal, sh


@pytest.fixture
def service(tracer):
    return tracer.directory(tracer.start(tracer.compile("service.cc")).finish())


def rows(result):
    return [line for line in result.stdout.splitlines() if re.match(r" +[-+\d]", line)]


def test_trend_puts_a_48_byte_leak_before_a_full_500_mb_cache(tracer):
    directory = tracer.directory(tracer.start(tracer.compile("service.cc"), 5000).finish())
    leak, *others = tracer.json("trend", directory)["stacks"]
    assert (leak["verdict"], leak["series"]) == ("growing", [48 * n for n in range(1, 9)])
    assert others[0]["verdict"] == "levelled" and others[0]["live_bytes"] > 500e6
    assert not any(stack["verdict"] == "growing" for stack in others)
    lines = tracer.mtracer("trend", directory).stdout.splitlines()
    assert re.match(r"growing +▁▂▃▄▅▆▇█ +384 B .* open_session \(service.cc:\d+\) < serve < main$", lines[2])
    assert re.match(r"levelled .* Cache::put", lines[3]) and "leak" not in "".join(lines).replace(str(tracer.folder), "")
    warming = tracer.json("trend", *(directory / f"000{n}.massif" for n in (1, 2, 3)))
    assert warming["stacks"][0]["verdict"] == "growing" and warming["stacks"][0]["live_bytes"] > 1e6
    assert "needs three" in tracer.mtracer("trend", directory / "0001.snap", status=2).stderr


def test_a_diff_of_two_builds_shows_the_fix_and_nothing_else(tracer, service):
    fixed = tracer.directory(tracer.start(tracer.compile("service.cc", "-DFIXED", "-DSHIFTED", name="v2")).finish())
    diff = tracer.json("diff", service, fixed)
    assert [(s["live_bytes"], "open_session" in s["frames"][0]["function"]) for s in diff["stacks"]] == [(-336, True)]
    assert len(rows(tracer.mtracer("diff", service, fixed))) == 1
    tracer.mtracer("diff", service, fixed, "--fail-over", "0")
    tracer.mtracer("diff", fixed, service, "--fail-over", "336")
    assert "336" in tracer.mtracer("diff", fixed, service, "--fail-over", "335", status=1).stderr
    tracer.mtracer("diff", fixed, service, "--fail-over", "0", "--ignore", "open_session")
    tracer.mtracer("print", service, "--fail-over", "1M", status=1)


def test_identical_runs_diff_to_nothing_even_when_stripped(tracer):
    sh("strip", "-o", tracer.folder / "app", tracer.compile("service.cc"))
    runs = [tracer.directory(tracer.start(tracer.folder / "app").finish()) for _ in range(2)]
    diff = tracer.json("diff", *runs)
    assert (diff["stacks"], diff["matched_by"]) == ([], "offset") and "no path changed" in tracer.mtracer("diff", *runs).stdout


def test_valgrinds_files_of_two_builds(tracer):
    for name, flags in [("a", ()), ("b", ("-DFIXED", "-DSHIFTED"))]:
        sh("valgrind", "--tool=massif", "--xtree-memory=allocs", f"--xtree-memory-file={name}.ms",
           tracer.compile("service.cc", *flags, name=name), cwd=tracer.folder, env=tracer.environment(UNDER_VALGRIND=1))
    assert [stack["live_bytes"] for stack in tracer.json("diff", "a.ms", "b.ms")["stacks"]] == [-336]
    assert re.search(r"MB +81  (Cache::)?put \(service.cc", tracer.mtracer("print", "a.ms").stdout)


def test_clone_suffixes_and_rust_hashes_make_no_phantom_pairs(tracer):
    head = "desc: x\ncmd: {}\ntime_unit: i\nsnapshot=0\ntime=0\nmem_heap_B=9\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=peak\nn3: 9 root\n"
    body = " n0: 4 0x{0}1: grow{1} (a.c:{0})\n n0: 3 0x{0}2: app::f::h{2} (in /{0}/app{0})\n n0: 2 0x{0}3: ??? (in /{0}/libz.so.1.{0})\n"
    (tracer.folder / "a").write_text(head.format("a") + body.format(1, ".constprop.0", "0" * 16))
    (tracer.folder / "b").write_text(head.format("b") + body.format(2, ".isra.3", "f" * 16))
    assert tracer.json("diff", "a", "b")["stacks"] == []


def test_paths_start_at_the_users_code_unless_full(tracer, service):
    assert re.search(r"81  Cache::put \(service.cc:\d+\) < serve < main$", rows(tracer.mtracer("print", service))[0])
    assert "std::__cxx11::basic_string<char" in rows(tracer.mtracer("print", service, "--full"))[0]
    assert re.search(r"  serve \(service.cc:\d+\) < main$", rows(tracer.mtracer("print", service, "--alloc-fn", "Cache::put"))[0])


def test_trees_show_only_what_changed(tracer, service):
    tree = rows(tracer.mtracer("diff", service, 7, 8, "--tree", "--focus", "open_session"))
    assert [re.sub(r" \(.*", "", " ".join(line.split())) for line in tree] == [
        "336 B +48 B 384 B └ open_session", "336 B +48 B 384 B serve", "336 B +48 B 384 B main"]
    assert "main (" in rows(tracer.mtracer("diff", service, 1, 8, "--top-down"))[0]
    assert len(rows(tracer.mtracer("print", service, "--top-down", "--depth", 1, "--focus", "serve"))) == 1


def test_groups_and_metrics(tracer, service):
    assert [line.split()[-1] for line in rows(tracer.mtracer("print", service, "--by", "function"))[:1]] == ["Cache::put"]
    assert rows(tracer.mtracer("print", service, "--by", "file"))[0].endswith("service.cc")
    assert rows(tracer.mtracer("print", service, "--by", "module"))[0].endswith("  service")
    assert tracer.mtracer("print", service, "--metric", "calls").stdout.startswith("allocated ")
    counts = [s["freed_blocks"] for s in tracer.json("print", service, "--metric", "freed_blocks")["stacks"]]
    assert counts == sorted(counts, reverse=True) and counts[0] == 40
    assert "does not record" in tracer.mtracer("print", service / "timeline.massif", "--metric", "calls", status=2).stderr


SUPPRESSIONS = ["# ours\r\nopen_*ion\r\n", "leak:open_session", "{\n name\n Memcheck:Leak\n fun:_Znwm\n fun:*open_session*\n ...\n fun:main\n}\n"]


@pytest.mark.parametrize("options", [
    ("--top", "2"), ("--threshold", "1K"), ("--threshold", "1%"), ("--focus", "Cache::put"),
    ("--ignore", "open_.*|nothing"), *(("--suppressions", n) for n in range(3))], ids=str)
def test_whatever_is_hidden_is_totalled(tracer, service, options):
    for number, text in enumerate(SUPPRESSIONS):
        (tracer.folder / str(number)).write_text(text)
    report = tracer.json("print", service, *options)
    parts = report["stacks"] + list(report["hidden"].values())
    assert sum(part["live_bytes"] for part in parts) == report["totals"]["live_bytes"]
    text = tracer.mtracer("print", service, *options).stdout
    assert "not shown: " in text and "open_session" not in text.replace(str(tracer.folder), "")


@pytest.mark.parametrize("command", [("print", "--full", "--top", "2"), ("print",), ("diff", "--tree", "--full", "--top", "1"), ("trend",), ("list",)], ids=str)
def test_text_fits_a_terminal_and_is_coloured_only_there(tracer, service, command):
    words = [tracer.build / "mtracer", *command, service]
    assert "\033[" in on_terminal(words, tracer.environment(TERM="xterm"), 70) and "\033" not in sh(*words).stdout
    text = on_terminal(words, tracer.environment(NO_COLOR="1"), 70)
    assert "\033" not in text and max(map(len, text.splitlines())) <= 70


def export(tracer, source, name, *more):
    tracer.mtracer("export", "--format", name, source, *more, "-o", f"out.{name}")
    return tracer.folder / f"out.{name}"


def test_massif_xtree_and_callgrind_exports(tracer, service):
    totals = list(tracer.json("print", service)["totals"].values())[:6]
    assert check_massif(export(tracer, service, "massif"))[0]["bytes"] == totals[0]
    assert [snapshot["bytes"] for snapshot in check_massif(export(tracer, service, "xtree"))] == totals
    text = sh("callgrind_annotate", "--auto=no", "--show-percs=no", "--threshold=100", export(tracer, service, "callgrind")).stdout.replace(",", "")
    assert [int(n) for n in re.search(r"(.*)PROGRAM TOTALS", text)[1].split()] == totals
    assert re.search(r" 384 +8 +384 +8 +0 +0 .*open_session", text)
    assert "cannot hold a difference" in tracer.mtracer("export", "-f", "massif", service, 1, 2, status=2).stderr


def test_pprof_exports(tracer, service):
    def top(*selectors, index="inuse_space"):
        return sh("go", "tool", "pprof", "-top", "-unit=B", "-nodefraction=0", f"-sample_index={index}", export(tracer, service, "pprof", *selectors)).stdout

    assert f"of {tracer.json('print', service)['totals']['live_bytes']}B total" in top()
    assert re.search(r" 384B .*open_session", top()) and re.search(r" 8B? .*open_session", top(index="alloc_objects"))
    assert re.search(r" -336B .*open_session", top(8, 1))


def locations_in(tracer, source):
    """Their addresses, by function and line. It reads the file itself, since pprof renumbers what it reads."""
    parts = list(protobuf_fields(gzip.decompress(export(tracer, source, "pprof").read_bytes())))
    mappings, locations, names = ([dict(protobuf_fields(value)) for number, value in parts if number == wanted] for wanted in (3, 4, 5))
    texts = [value for number, value in parts if number == 6]
    for each in (mappings, locations, names):
        assert [fields[1] for fields in each] == list(range(1, len(each) + 1))
    found = {}
    for location in locations:
        mapping, line = mappings[location[2] - 1], dict(protobuf_fields(location[4]))
        assert location[2] and mapping[2] <= location[3] < mapping[3]
        found.setdefault((texts[names[line[1] - 1][2]].decode(), line[2]), set()).add(location[3])
    assert len({location[3] for location in locations}) == len(locations)
    return found


def protobuf_fields(data):
    stream = io.BytesIO(data)

    def varint():
        value = shift = 0
        while (byte := stream.read(1)[0]) >= 128:
            value, shift = value | (byte - 128) << shift, shift + 7
        return value | byte << shift

    while stream.tell() < len(data):
        key = varint()
        yield key >> 3, stream.read(varint()) if key & 7 == 2 else varint()


def test_every_pprof_location_has_a_mapping_and_an_address_that_lasts(tracer, service):
    assert locations_in(tracer, service)
    script = "kept = []\ndef small(): kept.append(bytearray(1000))\ndef large(): kept.append(bytearray(100000))\nsmall(); large()"
    runs = [locations_in(tracer, tracer.wait_for(tracer.start(PYTHON, *flags, "-c", script).finish(), "exit")) for flags in ((), ("-S",))]
    assert runs[0]["small", 2] == runs[1]["small", 2] != runs[0]["large", 3]


def test_folded_exports(tracer, service):
    lines = export(tracer, service, "folded").read_text().splitlines()
    assert sum(int(line.rpartition(" ")[2]) for line in lines) == tracer.json("print", service)["totals"]["live_bytes"]
    assert re.search(r";main;[^;]*serve[^;]*;[^;]*open_session\(\) 48 384\n", export(tracer, service, "folded", 1, 8).read_text())


def test_awkward_names_stay_text_in_graphs_and_spreadsheets(tracer):
    names = ['=cmd|"x"', "a\\N&lt;<b>", "f<[u8; 4]> 7"]
    nodes = "".join(f" n0: 3 0x{n}: {name} (@a.c:1)\n" for n, name in enumerate(names, 1))
    (tracer.folder / "in").write_text(
        f"desc: x\ncmd: \"y\ntime_unit: i\nsnapshot=0\ntime=0\nmem_heap_B=9\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=peak\nn3: 9 root\n{nodes}")
    table = list(csv.DictReader(io.StringIO(export(tracer, "in", "csv").read_text())))
    assert [(row["function"], row["file"], row["live_bytes"]) for row in table] == [(name, "'@a.c", "3") for name in ["'" + names[0], *names[1:]]]
    svg = sh("dot", "-Tsvg", export(tracer, "in", "dot", "--full")).stdout
    assert "a\\N&amp;lt;&lt;b&gt;" in svg and "=cmd|&quot;x&quot;" in svg
    assert "f<[u8, 4]>_7 3\n" in export(tracer, "in", "folded").read_text()


def test_the_call_graph(tracer, service):
    plain = sh("dot", "-Tplain", export(tracer, service, "dot", 1, 8)).stdout
    assert "open_session\\n+336 B (itself +336 B)" in plain and re.search(r'^edge .*" \+336 B"', plain, re.M)


def test_a_line_that_is_gone_is_not_confused_with_its_neighbour(tracer):
    directories = []
    for name, first in (("old", "malloc(9000);"), ("new", "")):
        (tracer.folder / f"{name}.c").write_text(
            f"#include <stdlib.h>\nvoid serve(void) {{\n{first}\nmalloc(50);\n}}\nint main(void) {{ serve(); }}\n")
        directories.append(tracer.directory(tracer.start(tracer.compile(tracer.folder / f"{name}.c", "-O0", "-w")).finish()))
    assert re.search(r"-9.0 kB +-1  serve \(old.c:3\)", tracer.mtracer("diff", *directories).stdout)


def test_a_wide_rate_stays_apart_from_its_neighbour(tracer):
    names = []
    for number in range(3):
        names.append(f"{number}.massif")
        size = 349500 * (number + 4)
        (tracer.folder / names[-1]).write_text(f"desc: x\ncmd: app\ntime_unit: i\nsnapshot=0\ntime=0\nmem_heap_B={size}\nmem_heap_extra_B=0\n"
                                               f"mem_stacks_B=0\nheap_tree=detailed\nn1: {size} all\n n0: {size} 0x1: main (a.c:1)\n")
    assert "2.1 MB +349.5 kB/snap" in tracer.mtracer("trend", *names).stdout
