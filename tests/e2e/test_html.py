"""The page, in a real browser."""

import re

import pytest
from firefox import Firefox
from harness import FIXTURES, PYTHON, ROOT, SAMPLES, children_of, until
from selenium.webdriver import Keys
from selenium.webdriver.support.select import Select
from servers import Redis, Served

pytestmark = pytest.mark.xdist_group("browser")
VIEWS = "1234"


def massif(tracer, *snapshots, name="run.massif", step=1000, command="./app"):
    """Each snapshot gives the bytes of functions that main calls."""
    text = f"desc: --threshold=0\ncmd: {command}\ntime_unit: ms\n"
    for number, sizes in enumerate(snapshots):
        total = sum(sizes.values())
        text += (f"snapshot={number}\ntime={number * step}\nmem_heap_B={total}\nmem_heap_extra_B=0\nmem_stacks_B=0\n"
                 f"heap_tree=detailed\nn{len(sizes)}: {total} (heap allocation functions) malloc/new/new[], --alloc-fns, etc.\n")
        for function, size in sizes.items():
            address = sum(function.encode()) * 16
            text += f" n1: {size} 0x{address:X}: {function} (app.c:7)\n  n0: {size} 0x9: main (app.c:90)\n"
    (tracer.folder / name).write_text(text)
    return name


@pytest.fixture
def story(tracer):
    """A leak, a cache that levels off, and a buffer that comes and goes."""
    return massif(tracer, *({"leak": 1000 * n, "cache": min(n, 2) * 3000, "burst": 50000 if n == 2 else 500 - 100 * n} for n in range(6)))


def test_redis_opens_on_its_answer(tracer, page):
    redis = Redis(tracer)
    for count in (1, 10000, 20000):
        redis.load(count, 300)
        tracer.mtracer("leaks", redis.process.pid)
    directory = tracer.directory(redis.stop())
    page.open(tracer, directory)
    assert page.answer_needs_no_scrolling()
    grown = tracer.json("diff", directory, 1, 3)["totals"]
    assert f"+{grown['live_bytes'] / 1e6:.1f} MB +{grown['live_blocks']:,} blocks" in page.text("#growth")
    assert re.search("processMultibulkBuffer.*growing", page.text("#growth li"))
    assert f"{tracer.json('print', directory, 'peak')['totals']['live_bytes'] / 1e6:.1f} MB" in page.text("#peak")
    assert "Nothing" in page.text("#leaks") and "allocator slack" in page.text("#memory")
    assert len(page.all("#chart .band")) == 8 and page.all("#chart .rss") and page.all("#chart .activity")
    page.press("4")
    page.driver.execute_script("scrollTo(0, 400)")
    page.point(page.middle(page.one(".histogram")))
    assert re.search(r"allocations by size.*\d,\d\d\d up to 512 B", page.text("#tip"))


@pytest.mark.skipif(not SAMPLES.exists(), reason="the folder of other people's samples is absent")
def test_kate_opens_on_its_answer_and_admits_the_threshold(tracer, page):
    page.open(tracer, SAMPLES / "public/mv-kate.massif")
    assert page.answer_needs_no_scrolling()
    assert "11.3 MB  QTextEngine::LayoutData::reallocate" in tracer.mtracer("print", SAMPLES / "public/mv-kate.massif", "peak", "--top", 1).stdout
    assert "28.2 MB" in page.text("#peak") and "11.3 MBQTextEngine::LayoutData::reallocate" in page.text("#peak li")
    assert "threshold" in page.text("#warnings") and "MB?" in page.text("#growth li")


def test_a_fix_shows_as_the_only_change_between_two_builds(tracer, page):
    before, after = (tracer.directory(tracer.start(tracer.compile("service.cc", *flags, name=name), leaks=1).finish())
                     for name, flags in (("v1", ()), ("v2", ("-DFIXED", "-DSHIFTED"))))
    page.open(tracer, before, after, state="from=before.exit&to=after.exit&view=tree")
    assert page.answer_needs_no_scrolling()
    assert [row[0] for row in page.table("#peak li")] == [f"−{-tracer.json('diff', before, 'peak', after, 'peak')['totals']['live_bytes']} B"]
    assert "open_session" in page.text("#peak li") and "Nothing" in page.text("#growth")
    assert re.fullmatch("▾open_session service.cc:5..", page.table()[0][0]) and page.table()[0][1:5] == ["−336 B", "−7", "384 B", "48 B"]
    assert len(page.all("#chart .run")) == 2


def test_a_fix_leads_even_if_the_peaks_are_of_another_phase(tracer, page):
    before = massif(tracer, {"config": 20000}, {"leak": 900, "cache": 500}, {"leak": 1800, "cache": 500}, name="a.massif")
    after = massif(tracer, {"config": 20000}, {"cache": 500}, {"cache": 500}, name="b.massif")
    page.open(tracer, before, after)
    assert tracer.json("diff", before, after)["totals"]["live_bytes"] == -1800 and page.answer_needs_no_scrolling()
    assert re.match("At the end.*−1.8 kB.*leak", page.text(".card")) and page.text("#caption").startswith("live heap −1.8 kB")
    assert "20.0 kB before, 20.0 kB after" in page.text("#peak")


def test_paths_that_share_their_inner_frames_stay_apart(tracer, page):
    directory = tracer.directory(tracer.case("calls", "leak_beside_a_queue").finish())
    page.open(tracer, directory, state="view=trend")
    assert "leaky_login" in tracer.mtracer("trend", directory).stdout.partition("  where\n")[2].splitlines()[0]
    assert re.fullmatch(r"\+350.0 kB.* ‹ … ‹ leaky_login.*growing", page.text("#growth li"))
    assert [(row[0], row[2]) for row in page.table()] == [("growing", "+350.0 kB"), ("fluctuating", "−2.9 MB")]
    page.press("/", "leaky_login")
    assert [row[2:4] for row in page.table()] == [["+350.0 kB", "400.0 kB"]]
    assert sum(stack["series"][-1] for stack in tracer.json("trend", directory, "--focus", "leaky_login")["stacks"]) == 400000
    page.resize(800)
    assert page.box(page.one("#view .label"))["width"] > 200 and not page.is_cut(page.one("#view .fork"))


def test_a_click_keeps_one_function_or_one_path(tracer, page):
    page.open(tracer, massif(tracer, {"put": 300, "read_input": 200}), state="view=graph")
    next(node for node in page.all(".node") if node.text.startswith("put")).click()
    assert {node.text for node in page.all(".node")} == {"put\n300 B", "main\n300 B"}
    page.all("#peak .label")[1].click()
    assert {node.text for node in page.all(".node")} == {"read_input\n200 B", "main\n200 B"} and "chosen path" in page.text("#caption")
    page.press(Keys.ESCAPE)
    assert len(page.all(".node")) == 3


def test_a_card_cuts_the_scope_and_keeps_the_function_and_line(tracer, page):
    name = "acme::gateway::transport::detail::ConnectionManager::openSession"
    page.open(tracer, massif(tracer, {name: 1000}, {name: 2000}, {name: 3000}))
    assert [page.is_cut(page.one(f"#peak .{part}")) for part in ("scope", "function", "line")] == [True, False, False]
    assert page.box(page.one("#peak .line"))["right"] <= page.box(page.one("#peak"))["right"] and page.text("#peak .function") == "openSession"


def test_back_undoes_each_step_and_a_reload_keeps_open_rows(tracer, page, story):
    page.open(tracer, story)
    marks, states = page.marks(), [page.state()]
    for places in ([marks[4]], [marks[1], marks[3], marks[5]], None):
        page.point(*places or [page.flame(0.7, 1)], press=True)
        states.append(page.state())
    for state in reversed(states[:-1]):
        page.driver.back()
        assert page.state() == state
    assert "at #2 (peak)" in page.text("#caption")
    page.press("2")
    before = page.table()
    page.all("tr[aria-level='1']")[-1].click()
    opened = page.table()
    page.driver.refresh()
    assert page.table() == opened != before


def test_keys_keep_the_focus_and_a_missing_scan_is_admitted(tracer, page, story):
    page.open(tracer, story, state="metric=unreachable_bytes")
    assert "holds no scan, so this shows live bytes" in page.text("#caption")
    page.one("#flame").send_keys("2")
    for key in "3412":
        assert page.driver.execute_script("return document.getElementById('view').contains(document.activeElement)")
        page.press(key)


def test_massifs_peak_is_of_its_total(tracer, page, story):
    path = tracer.folder / story
    path.write_text(path.read_text().replace("mem_heap_B=10100\nmem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=detailed",
                                             "mem_heap_B=10100\nmem_heap_extra_B=900\nmem_stacks_B=60000\nheap_tree=peak"))
    page.open(tracer, story)
    assert re.match("Heap at massif’s peak10.1 kB.*together peaked at 71,000 B; the heap alone reached 58,000 B", page.text("#peak"))


def test_sampling_noise_is_not_drawn_as_growth(tracer, page):
    page.open(tracer, tracer.directory(tracer.case("sampled", "steady_beside_a_leak", sample="4K", seed=7).finish()), state="view=tree")
    assert "within the sampling error" in page.text("#caption")
    for view in "24":
        page.press(view)
        assert all("after" in str(row) or "~" in str(row) or "main" in str(row[0]) or "steady_beside" in row[0] for row in page.table())
        assert "~" in page.text("#view")
        assert len(page.all("#view td.grew")) == (6 if view == "2" else 1)


def test_the_page_in_firefox(tracer, story):
    tracer.mtracer("html", story, "-o", "page.html")
    with Firefox(tracer.folder) as firefox:
        firefox.call("Navigate", url=f"{(tracer.folder / 'page.html').as_uri()}#from=1&to=5")
        assert firefox.text("#caption").startswith("live heap +6.6 kB from #1 to #5") and "58.0 kB" in firefox.text("#peak")
        assert firefox.value("new Set([...document.querySelectorAll('.card')].map(card => card.offsetTop)).size") == 1
        red, _, blue, _ = firefox.value("[...document.getElementById('flame').getContext('2d').getImageData(200, 21, 1, 1).data]")
        assert red > blue + 50 and firefox.value("document.querySelector('#chart .band').getBBox().width") > 500
        for view, text in (("tree", "leak app.c:7+4.0 kB"), ("graph", "main+6.6 kB"), ("trend", "growing")):
            firefox.click(f"#tab-{view}")
            assert text in firefox.text("#view")
        firefox.call("Back")
        assert "main+6.6 kB" in firefox.text("#view")


def test_two_runs_are_interpolated_to_one_axis(tracer, page):
    before = massif(tracer, *({"leak": 1000 * n} for n in range(5)), name="a.massif")
    after = massif(tracer, *({"leak": 1000 * n} for n in range(3)), name="b.massif", step=4000)
    page.open(tracer, before, after)
    assert "−2.0 kB −50%" in page.text("#peak") and "of the run" in page.text("#chart") and "−2.0 kB" in page.text("#chart")
    page.one("#axis").click()
    assert "−3.0 kB" in page.text("#chart")  # at 4 s, where the shorter run ends
    marks = page.marks()
    page.point(marks[1], marks[7], press=True)
    assert page.state() == {"from": "before.1", "to": "after.2", "axis": "time"}


def test_a_click_picks_one_snapshot_and_a_drag_two_and_every_view_follows(tracer, page, story):
    page.open(tracer, story)
    assert page.text("#caption").startswith("live heap 58.0 kB at #2 (peak)")
    marks = page.marks()
    page.point(marks[4], press=True)
    assert page.text("#caption").startswith("live heap 10.1 kB at #4")
    page.point(marks[5], marks[3], marks[1], press=True)
    assert page.text("#caption").startswith("live heap +6.6 kB from #1 to #5")
    page.one("#tab-tree").click()
    assert [row[:4] for row in page.table() if "main" not in row[0]] == [
        ["▾leak app.c:7", "+4.0 kB", "1.0 kB", "5.0 kB"], ["▾cache app.c:7", "+3.0 kB", "3.0 kB", "6.0 kB"], ["▸burst app.c:7", "−400 B", "400 B", "0 B"]]
    page.one("#tab-graph").click()
    assert {node.text for node in page.all(".node")} == {"leak\n+4.0 kB", "cache\n+3.0 kB", "burst\n−400 B", "main\n+6.6 kB"}
    assert len(page.all(".edge")) == 3
    page.one("#tab-trend").click()
    assert [(row[0], row[2], row[4].split()[0]) for row in page.table()][:2] == [("growing", "+4.0 kB", "leak"), ("levelled", "+3.0 kB", "cache")]
    assert [row[0] for row in page.table()] == [stack["verdict"] for stack in tracer.json("trend", story)["stacks"]]
    assert len(page.all(".spark")) == 3


def test_peaks_are_dots_that_are_labelled_on_hover(tracer, page, story):
    page.open(tracer, story)
    labels = []
    for dot in page.all("#chart .dot"):
        page.point(page.middle(dot))
        labels.append(page.text("#tip"))
    assert labels[0].startswith("peak heap 58.0 kBat 2.0 s")
    assert any(label.startswith("peaks at 50.0 kBburst (app.c:7)") for label in labels)


def test_the_flame_graph_colours_zooms_turns_and_searches(tracer, page, story):
    page.open(tracer, story, state="from=1&to=5")
    (red, _, blue), (red_too, _, blue_too) = page.flame_colour(0.2, 1), page.flame_colour(0.98, 1)
    assert red > blue + 50 and blue_too > red_too + 50
    page.point(page.flame(0.7, 1), press=True)
    page.point(page.flame(0.1, 1))
    assert page.text("#tip").startswith("cache") and page.state()["zoom"]
    page.press(Keys.ESCAPE, "d")
    page.point(page.flame(0.5, 1))
    assert page.text("#tip").startswith("main") and "zoom" not in page.state()
    plain = page.flame_colour(0.2, 2)
    page.press("/", "LEA")
    assert "+4.0 kB matches" in page.text("#caption") and plain != page.flame_colour(0.2, 2) != page.flame_colour(0.7, 2)


def test_the_tree_sorts_and_opens_and_any_figure_can_be_shown(tracer, page):
    page.open(tracer, tracer.directory(tracer.case("calls", "known_sizes").finish()), state="view=tree&to=exit")
    Select(page.one("#metric")).select_by_value("allocated_bytes")

    def names():
        return [row[0].split()[0][1:] for row in page.table("tr[aria-level='1']")]

    assert names() == ["during", "after", "before"]
    page.one("#sort-name").click()
    assert names() == ["after", "before", "during"]
    page.one("#sort-name").click()
    assert names() == ["during", "before", "after"]
    page.all("tr[aria-level='1']")[2].click()
    assert page.table()[-1][0].startswith("▸known_sizes")
    page.press(Keys.LEFT)
    assert page.table()[-1][0].startswith("▸after")


def test_keys_do_what_the_pointer_does_and_the_url_keeps_it(tracer, page, story):
    page.open(tracer, story)
    light = page.one("body").value_of_css_property("background-color")
    page.press(Keys.RIGHT, Keys.RIGHT)
    page.press(Keys.LEFT, holding=Keys.SHIFT)
    page.one("#flame").send_keys(Keys.DOWN, Keys.ENTER)
    page.press("t", "2")
    assert page.state().pop("zoom") and page.state() | {"zoom": ""} == {"from": "3", "to": "4", "view": "tree", "theme": "dark", "zoom": ""}
    shown = page.text("#details")
    page.driver.refresh()
    assert page.text("#details") == shown and page.one("body").value_of_css_property("background-color") != light
    page.driver.execute_script("location.hash = 'to=nothing&view=constructor&zoom=9.x&metric=none&sort=-'")
    page.press("?")
    assert page.one("#help").is_displayed() and "at #2 (peak)" in page.text("#caption")


def test_names_are_text(tracer, page):
    names = ["</script><img src=x onerror=alert(1)>", "<!--<script>", "@DATA@ \\u0022 &amp; \"'", "bell\x07"]
    source = massif(tracer, *[dict.fromkeys(names, 100 * n) for n in (1, 2, 3)], command="<b>bold</b>", name="<i>.massif")
    page.open(tracer, source, "--full")
    assert page.text("#title") == "<b>bold</b>  ·  <i>.massif"
    for view in "234":
        page.press(view)
        assert "<!--<script>" in page.text("#view") and not page.all("img, i, #title b")
    assert all(name.replace("\x07", "\\x07") in page.text("#view") for name in names)


def test_estimates_and_filters_are_admitted(tracer, page):
    directory = tracer.directory(tracer.case("sampled", "steady_beside_a_leak", sample="4K", seed=7).finish())
    page.open(tracer, directory)
    assert "estimates" in page.text("#warnings") and "±" in page.text("#caption")
    assert [row[2].split()[0] for row in page.table("#growth li")] == ["after"]
    page.open(tracer, directory, "--ignore", "after")
    assert "filters left out +1." in page.text("#caption") and "MB filtered out" in page.text("#growth")


def test_a_lone_snapshot_is_not_called_the_peak(tracer, page):
    directory = tracer.directory(tracer.case("calls", "known_sizes").finish())
    page.open(tracer, directory / "0001.snap", directory / "exit.snap")
    assert page.text("#peak").startswith("Largest snapshots") and "1.0 MB after" in page.text("#peak")


def test_named_heaps_get_a_card(tracer, page):
    page.open(tracer, FIXTURES / "format-1-heaps.snap")
    assert "[gpu]" in page.text("#named")


def test_a_long_file_is_thinned_but_keeps_its_ends_and_its_peak(tracer, page):
    page.open(tracer, massif(tracer, *({"leak": 9999 if n == 1777 else n} for n in range(2500))))
    options = [option.get_attribute("value") for option in page.all("#to option")]
    assert len(options) <= 201 and {"0", "1777", "2499"} <= set(options)
    assert f"{len(options)} of the 2500 snapshots" in page.text("#notes")


ODD_FILES = [path for path in [*FIXTURES.iterdir(), *SAMPLES.glob("*/*")]
             if path.suffix in (".massif", ".ms", ".snap") or path.name.endswith("ms_print.txt")]


def test_every_kind_of_file_opens_in_every_view(tracer, page):
    empty = massif(tracer, {})
    for sources in [[path] for path in ODD_FILES] + [[empty], [empty, FIXTURES / "ramp.massif"], [FIXTURES / "format-1.snap", FIXTURES / "ramp.xtree.ms"]]:
        page.open(tracer, *sources)
        for view in VIEWS:
            page.press(view)
            assert not re.search("NaN|undefined|Infinity", page.one("body").get_attribute("innerText")), sources
        page.point(page.middle(page.one("#chart")))
        assert "heap" in page.text("#tip")


def test_a_bad_source_gives_an_error_and_no_page(tracer):
    assert "CMakeLists.txt" in tracer.mtracer("html", FIXTURES / "ramp.massif", ROOT / "CMakeLists.txt", "-o", "x.html", status=2).stderr
    assert not (tracer.folder / "x.html").exists()


def test_a_card_names_what_holds_the_growth_and_leads_to_the_views_by_holder(tracer, page):
    process = tracer.start(tracer.compile("holders.cc"), "vector").ready()
    for _ in range(2):
        tracer.mtracer("holders", process.pid)
        process.go().ready()
    directory = tracer.directory(process.finish())
    page.open(tracer, directory)
    assert page.answer_needs_no_scrolling()
    assert page.text("#holders li") == "+409.6 kBboard.watchers › Job.payload"
    page.one("#holders .figure").click()
    assert page.text("#caption").startswith("live heap by holder +4") and page.all("#flame")
    page.press("2")
    assert [re.sub(r"\W* *(\S+).*", r"\1", row[0]) for row in page.table()[:4]] == ["board", "watchers", "Job", "payload"]
    assert page.table()[3][1:3] == ["+409.6 kB", "+100"]
    page.open(tracer, directory, "--focus", "make_job")
    assert "+409.6 kB" in page.text("#holders li") and "shared_ptr" not in page.text("#holders")


@pytest.mark.plain
def test_a_familys_page_names_the_worker_that_grows(tracer, page):
    master = tracer.case("family", "prefork", dir="heap").ready()
    for _ in range(4):
        tracer.mtracer("snap", "--tree", master.go().ready().pid)
    page.open(tracer, "heap")
    assert page.text("#processes li .clip").split()[0] == str(children_of(master.pid)[2]) and page.answer_needs_no_scrolling()


@pytest.mark.plain
def test_a_served_page_keeps_itself_current_and_keeps_the_view(tracer, page):
    master = tracer.case("family", "prefork").ready()
    served = Served(tracer, "--tree", master.pid)
    page.url = served.url
    page.driver.get("about:blank")
    page.driver.get_log("performance")
    page.driver.get(served.url)
    page.press("2")
    page.driver.execute_script("window.isSamePage = true")
    state = page.state()
    assert state and "work" not in page.text("#view")
    master.go().ready()
    until(lambda: "work" in page.text("#view"))
    assert page.state() == state and page.driver.execute_script("return window.isSamePage") and page.text("#status").startswith("live")
    assert "first look to now" in page.text("#growth") and "+439.0 kB" in page.text("#growth") and len(page.all("#processes a")) == 5
    page.check()
    served.stop()
    until(lambda: page.text("#status") == "not current: the server does not answer")
    page.driver.get("about:blank")
    page.driver.get_log("browser")
    page.driver.get_log("performance")


def stepped(tracer, *command, ask="holders", count=4, **settings):
    process = tracer.start(*command, **settings).ready()
    for _ in range(count):
        tracer.mtracer(ask, process.go().ready().pid)
    return tracer.directory(process.finish())


KEEPER = """class Row:
    def __init__(self): self.cells = bytearray(3000)
a_registry_of_all_the_rows_that_were_ever_asked_for = []
while True:
    print('ready', flush=True)
    if not sys.stdin.readline(): break
    a_registry_of_all_the_rows_that_were_ever_asked_for.extend(Row() for _ in range(300))
"""


@pytest.mark.plain
@pytest.mark.parametrize("kind", ["C++", "Python", "a family", "two runs"])
def test_the_first_finding_is_whole(tracer, page, kind):
    if kind == "C++":
        sources, words = [stepped(tracer, tracer.compile("holders.cc"), "vector", count=2)], "board.watchers"
    elif kind == "Python":
        sources = [stepped(tracer, PYTHON, "-c", "import sys\n" + KEEPER)]
        words = "a_registry_of_all_the_rows_that_were_ever_asked_for (list) keeps 900 more Row"
    elif kind == "a family":
        master = tracer.case("family", "prefork", dir="heap").ready()
        for _ in range(4):
            tracer.mtracer("snap", "--tree", master.go().ready().pid)
        sources, words = ["heap"], "tenant_load"
    else:
        sources, words = [stepped(tracer, tracer.compile("stepping.c"), mode, count=1) for mode in ("cache", "none")], "1,000 fewer blocks made in fill"
    page.open(tracer, *sources)
    for width in (800, 1366):
        page.resize(width)
        assert page.answer_needs_no_scrolling() and words in page.text("#findings") and "…" not in page.text("#findings .finding .lead")
    if kind == "a family":
        page.one("#findings .finding .lead span a").click()
        until(lambda: "?pid=" in page.driver.current_url and page.all("#flame") and not page.all("#processes"))
        page.url = page.driver.current_url
        assert page.one("#family").is_displayed() and "log_request" in page.text("#growth")


def test_a_finding_leads_to_its_stacks_and_its_lines(tracer, page):
    page.open(tracer, stepped(tracer, tracer.compile("stepping.c"), "cache", ask="snap", count=6), "--source")
    assert "calloc(1, sizeof *entry)" in page.text("#findings .finding .code")
    page.one("#finding-0").click()
    assert "+2.0 MB matches the search" in page.text("#caption") and re.match(r"\+2.0 MB\d+ *struct entry \*entry = calloc", page.text("#source .chosen"))
    page.press(Keys.ESCAPE, "2")
    page.one("#view .place").click()
    assert page.text("#source .chosen").startswith("+8.0 MB") and "malloc" in page.text("#source .chosen")


def test_holders_have_a_trend_a_search_and_arrows_of_their_own(tracer, page):
    page.open(tracer, stepped(tracer, tracer.compile("stepping.c"), "cache", count=6), state="from=0001&to=0006&metric=held_bytes&view=trend")
    rows = page.table()
    assert [(row[0], row[3], row[-1].split()[0]) for row in rows[:2]] == [("growing", "2.4 MB", "history"), ("levelled", "12.0 MB", "cache")]
    page.press("3")
    assert "Arrows lead to what is held" in page.text("#caption")
    page.open(tracer, stepped(tracer, tracer.compile("holders.cc"), "vector", count=2), state="to=0002&metric=held_bytes&search=board.watchers")
    assert re.search(r"; \d+.\d [kM]B matches the search", page.text("#caption"))


@pytest.mark.plain
def test_two_functions_of_one_name_are_two_boxes(tracer, page):
    for name in "ab":
        (tracer.folder / f"{name}.py").write_text("class K:\n    def __init__(self): self.b = bytearray(4000000)\n")
    script = "import a, b\nkept = [a.K(), b.K()]\nprint('ready', flush=True); input(); print('ready', flush=True); open(0).read()"
    page.open(tracer, stepped(tracer, PYTHON, "-c", script, ask="snap", count=1), state="to=0001&view=graph")
    assert sum("__init__" in node.text for node in page.all("#view .node")) == 2


@pytest.mark.plain
def test_a_served_page_says_that_the_program_ended_and_keeps_its_growth(tracer, page):
    process = tracer.case("stepping", "cache").ready()
    served = Served(tracer, process.pid)
    page.driver.get(served.url)
    process.go().ready()
    until(lambda: "remember" in page.text("#findings"))
    page.driver.execute_script("getSelection().selectAllChildren(document.querySelector('#findings h2'))")
    process.finish()
    until(lambda: page.text("#status") == "held while you read")
    assert page.driver.execute_script("const text = String(getSelection()); getSelection().removeAllRanges(); return text")
    until(lambda: page.text("#status").startswith("ended"))
    assert "remember" in page.text("#findings") and "remember" in page.text("#growth")
    page.driver.get("about:blank")
    page.driver.get_log("browser")
    page.driver.get_log("performance")
