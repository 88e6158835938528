"""Holders where stale words lead to a structure too, and where types hide its pointers."""

import re

import pytest
from harness import FIXTURES

COUNT = 3000
each_way = pytest.mark.parametrize("settings", [{}, {"LD_PRELOAD": ""}], ids=["traced", "untraced"])


def rows_of(tracer, mode, *flags, **settings):
    return tracer.json("holders", tracer.start(tracer.compile("stale.cc", *flags), mode, **settings).ready().pid)["holders"]


def blocks_under(rows, path):
    return sum(row["live_blocks"] for row in rows if " ".join([row["root"]["name"], *row["path"]]) == path and row["confidence"] == "sure")


@each_way
@pytest.mark.parametrize("debug", ["-g", "-g0"])
def test_a_stray_word_does_not_take_a_list_however_short_its_path(tracer, settings, debug):
    rows = rows_of(tracer, "owned", debug, **settings)
    assert (rows[0]["root"]["name"], rows[0]["live_blocks"], rows[0]["confidence"]) == ("real_owner_of_the_list", COUNT, "sure")
    assert rows[0]["also_held_by"] == [] and "rivals" not in rows[0]


@each_way
def test_a_list_that_only_strays_lead_to_is_doubtful_and_does_not_move(tracer, settings):
    process = tracer.start(tracer.compile("stale.cc"), "unowned", dir="heap", **settings).ready()
    row = tracer.json("holders", process.pid, "--dir", "heap")["holders"][0]
    assert (row["root"]["name"], row["live_blocks"], row["confidence"], row["doubt"]) == ("a", COUNT, "doubtful", "by one stray pointer")
    assert [(rival["kind"], rival["name"]) for rival in row["rivals"]] == [("global", "b"), ("lost", "lost")]
    assert re.search(r"3,000  [^\n>]+; owner unsure: a, or b, or lost\n", tracer.mtracer("holders", "heap").stdout)
    assert re.search(r"^a;[^;]* \(owner unsure\) \d+$", tracer.mtracer("export", "heap", "--by", "holder", "-f", "folded").stdout, re.M)
    assert tracer.json("holders", process.go().ready().pid, "--dir", "heap")["holders"][0]["root"]["name"] == "b"
    assert all(abs(row["live_blocks"]) < 10 for row in tracer.json("diff", "heap", "--by", "holder")["holders"])


def test_a_lost_list_that_a_stray_word_leads_to_is_counted_whole(tracer):
    rows = rows_of(tracer, "lost", "-g0", LD_PRELOAD="")
    assert sum(row["live_blocks"] for row in rows if row["root"]["kind"] in ("lost", "cycle")) == COUNT + 1


def test_words_that_are_left_past_the_ends_of_many_strings_hold_nothing(tracer):
    rows = rows_of(tracer, "padded", "-g0", LD_PRELOAD="")
    sure = {name: sum(row["live_blocks"] for row in rows if row["root"]["name"] == name and row["confidence"] == "sure")
            for name in ("real_owner_of_the_list", "names")}
    assert sure == {"real_owner_of_the_list": COUNT + 4, "names": COUNT + 1}


def test_pools_belong_to_the_parent_that_they_point_back_to(tracer):
    row = rows_of(tracer, "pools", "-g0", LD_PRELOAD="")[0]
    assert (row["root"]["name"], row["live_blocks"], row["confidence"]) == ("pools", COUNT + 1, "sure")


def test_the_struct_behind_a_void_pointer_is_guessed_by_its_layout(tracer):
    assert blocks_under(rows_of(tracer, "void", LD_PRELOAD=""), "server .clients Client? .replies Node?") == COUNT


def test_a_nameless_pointer_to_a_node_of_another_list_is_no_sure_owner(tracer):
    assert rows_of(tracer, "cached", "-s", LD_PRELOAD="")[0]["confidence"] == "doubtful"


def test_a_short_way_into_a_larger_structure_is_no_sure_owner(tracer):
    row = rows_of(tracer, "short", "-g0", LD_PRELOAD="")[1]
    assert (row["root"]["name"], row["confidence"], row["rivals"][0]["name"]) == ("left_over", "doubtful", "larger_structure")


def test_an_array_with_no_symbol_keeps_its_name_as_it_fills(tracer):
    process = tracer.start(tracer.compile("stale.cc", "-s"), "slots", LD_PRELOAD="").ready()
    tracer.mtracer("inspect", process.pid, "--dir", "heap")
    tracer.mtracer("inspect", process.go().ready().pid, "--dir", "heap")
    rows = tracer.json("diff", "heap", "--by", "holder")["holders"]
    assert [(row["root"]["name"], row["live_blocks"]) for row in rows] == [("a static array in stale", 100)]


def test_a_list_of_all_objects_is_no_sure_owner_of_one(tracer):
    row = rows_of(tracer, "registered", "-g0", LD_PRELOAD="")[0]
    assert (row["live_blocks"], row["confidence"]) == (COUNT, "doubtful")
    assert {row["root"]["name"], row["rivals"][0]["name"]} == {"all_boxes", "owner_of_one_box"}


@pytest.mark.xdist_group("browser")
def test_rows_in_doubt_that_would_read_the_same_are_one(tracer):
    process = tracer.start(tracer.compile("stale.cc", "-g0"), "halves", LD_PRELOAD="").ready()
    text = tracer.mtracer("holders", process.pid).stdout
    assert re.findall(r"(\d+)  blocks; owner unsure: left_over", text, re.M) == ["102"], text


def test_the_page_marks_a_doubt(page, tracer):
    assert "(owner unsure)" in page.open(tracer, FIXTURES / "format-1-doubts.snap").text("#holders li")
    assert tracer.json("holders", FIXTURES / "format-1-doubts.snap")["holders"][0]["rivals"][0]["name"] == "b"


@each_way
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_the_fields_of_a_virtual_base_are_followed(tracer, settings, compiler):
    rows = tracer.json("holders", tracer.start(tracer.compile("stale.cc", compiler=compiler), "virtual", **settings).ready().pid)["holders"]
    assert [blocks_under(rows, f"file .{field} Entry") for field in ("recent", "pinned", "dirty", "own")] == [COUNT] * 4


def test_a_type_is_right_where_lto_has_merged_allocators(tracer):
    assert blocks_under(rows_of(tracer, "deque", "-flto"), "all Entry") == COUNT


@each_way
def test_the_slots_of_an_abseil_table_have_their_type(tracer, conda, settings):
    prefix = conda("libabseil")
    flags = ("-DWITH_ABSEIL", "-DNDEBUG", f"-I{prefix}/include", f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-labsl_raw_hash_set", "-labsl_hash")
    assert blocks_under(rows_of(tracer, "", *flags, **settings), "users Entry") == COUNT


def test_one_leak_is_one_row_of_two_lines(tracer):
    process = tracer.start(tracer.compile("holders.cc"), "map").ready()
    tracer.mtracer("holders", process.pid)
    tracer.mtracer("holders", process.go().ready().pid)
    diff = ("diff", tracer.directory(process), "--by", "holder")
    table = re.search(r"held by\n((?: .*\n)+)", tracer.mtracer(*diff, env={"COLUMNS": 80}).stdout)[1].splitlines()
    assert len(table) == 2 and re.fullmatch(r" \+4\d\d\.\d kB +\+400  board.by_id \(holders.cc:\d+\) > Job", table[0]) and "make_job" in table[1]
    assert ".payload" in tracer.mtracer(*diff, "--full").stdout and ".payload" in tracer.mtracer(*diff, "--tree").stdout


def test_of_aliases_perl_s_own_name_for_its_interpreter_leads(tracer):
    process = tracer.start("perl", "-e", '$| = 1; $seen{$_} = "x" x 300 for 1..20000; print "ready\\n"; <STDIN>').ready()
    report = tracer.json("holders", process.pid, "--depth", 1)
    assert report["holders"][0]["root"]["name"] == "PL_curinterp" and any("variables are not seen" in note for note in report["notes"])


def test_postgresql_s_plans_have_their_caller_and_their_context(tracer, postgres):
    pid = postgres.ask("create table o(id int primary key, c int); select pg_backend_pid();")
    first = tracer.mtracer("snap", pid).stdout.strip()
    for number in range(600):
        postgres.ask(f"prepare s{number}(int) as select count(*) from o a join o b on a.c = b.id where a.id = $1; select 1;")
    text = tracer.mtracer("diff", first, tracer.mtracer("snap", pid).stdout.strip(), env={"COLUMNS": 100}).stdout
    assert "PrepareQuery" in re.search(r"where\n(.*\n.*)", text)[1], text
    row = tracer.json("holders", pid, "--depth", 1)["holders"][0]
    assert (row["root"]["name"], row["confidence"]) == ("CacheMemoryContext", "sure")
