"""Functions, files, lines and inline chains, now and later."""

import json
import os
import re
import shutil
import socket

import pytest
from harness import PROGRAMS, check_massif, functions, line_of, live, needs_root, sh, under

CHAIN = [(name, line_of(PROGRAMS / "inlines.c", f"line of {name}"), name in ("innermost", "middle"))
         for name in ("innermost", "middle", "outer", "main")]


def chain_in(report):
    frames = report["stacks"][0]["frames"][:4]
    assert all(frame["file"].endswith("inlines.c") for frame in frames)
    return [(frame["function"], frame["line"], frame.get("inlined", False)) for frame in frames]


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
@pytest.mark.parametrize("flag", ["-gdwarf-4", "-gdwarf-5", "-gz", "-gsplit-dwarf", "-no-pie", "-O0", "-Wl,--build-id=none"])
def test_the_calls_own_line_and_the_whole_inline_chain(tracer, compiler, flag):
    program = tracer.compile("inlines.c", flag, compiler=compiler)
    assert chain_in(tracer.exact_exit(tracer.start(program))) == CHAIN


def test_link_time_optimisation_and_offsets(tracer):
    program = tracer.compile("inlines.c", "-flto")
    report = tracer.exact_exit(tracer.start(program))
    assert chain_in(report) == CHAIN
    frame = report["stacks"][0]["frames"][0]
    assert f":{CHAIN[0][1]}\n" in sh("addr2line", "-e", program, hex(frame["offset"] - 1)).stdout
    assert frame["module"] == "inlines" and frame["build_id"] in sh("readelf", "-n", program).stdout


@pytest.fixture
def stripped(tracer):
    (tracer.folder / "kept").mkdir()
    sh("objcopy", "--only-keep-debug", tracer.compile("inlines.c"), tracer.folder / "kept/app.debug")
    sh("strip", "-o", tracer.folder / "app", tracer.compile("inlines.c"))
    return tracer.folder / "app"


def test_a_debuglink_is_followed(tracer, stripped):
    sh("objcopy", f"--add-gnu-debuglink={tracer.folder}/kept/app.debug", stripped)
    (tracer.folder / "kept").rename(tracer.folder / ".debug")
    assert chain_in(tracer.exact_exit(tracer.start(stripped))) == CHAIN


def test_a_stripped_program_gets_offsets_one_hint_and_no_network(tracer, stripped):
    with socket.create_server(("127.0.0.1", 0)) as server:
        urls = {"DEBUGINFOD_URLS": f"http://127.0.0.1:{server.getsockname()[1]}"}
        directory = tracer.directory(tracer.start(stripped, **urls).finish())
        assert "0 of 2" in tracer.mtracer("symbolize", directory, env=urls).stdout
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    text = tracer.mtracer("print", directory).stdout
    assert re.search(r"1  app\+0x[0-9a-f]+ < app\+0x", text) and text.count("mtracer symbolize") == 1


@pytest.mark.parametrize("how", ["debug-dir", "sysroot"])
def test_symbolize_finds_names_later(tracer, stripped, how):
    directory = tracer.directory(tracer.start(stripped).finish())
    before = tracer.json("print", directory)
    shutil.copy(directory / "exit.snap", tracer.folder / "old.snap")
    stripped.unlink()
    if how == "sysroot":
        build_id = before["stacks"][0]["frames"][0]["build_id"]
        place = tracer.folder / f"kept/usr/lib/debug/.build-id/{build_id[:2]}/{build_id[2:]}.debug"
        place.parent.mkdir(parents=True)
        (tracer.folder / "kept/app.debug").rename(place)
    assert "2 of 2" in tracer.mtracer("symbolize", directory, f"--{how}", "kept").stdout
    tracer.mtracer("symbolize", directory)
    after = tracer.json("print", directory)
    assert chain_in(after) == CHAIN and after["totals"] == before["totals"]
    assert tracer.json("diff", "old.snap", directory)["stacks"] == []
    for path in directory.glob("*.massif"):
        assert check_massif(path) and "innermost (inlines.c:" in path.read_text()


def test_symbolize_never_uses_another_build_or_damages_a_snapshot(tracer, stripped):
    directory = tracer.directory(tracer.start(stripped).finish())
    original = (directory / "exit.snap").read_bytes()
    shutil.copy(tracer.compile("inlines.c", "-O1"), stripped)
    assert "no debug file has build-id" in tracer.mtracer("symbolize", directory, "--debug-dir", directory).stdout
    full = sh("sh", "-c", f"trap '' XFSZ; ulimit -f 0; exec {tracer.build}/mtracer symbolize {directory} --debug-dir kept",
              cwd=tracer.folder, check=False)
    assert full.returncode == 2 and "File too large" in full.stderr
    assert (directory / "exit.snap").read_bytes() == original and not list(directory.glob(".*"))


@pytest.mark.plain
def test_symbolize_yields_to_a_file_that_is_replaced_meanwhile(tracer, stripped):
    older, newer = (tracer.directory(tracer.start(stripped).finish()) / "exit.snap" for _ in range(2))
    newest = newer.read_bytes()
    result = tracer.interrupted_mtracer("renamer_rename", f"mv {newer} {older}", "symbolize", older, "--debug-dir", "kept")
    assert "names found" in result.stdout and older.read_bytes() == newest


def plugin(tracer, name, size):
    return tracer.compile("plugin.c", "-shared", "-fPIC", f"-DNAME={name}", f"-DSIZE={size}", name=f"lib{name}.so")


@pytest.mark.parametrize("unwind", ["fast", "libunwind"])
def test_a_plugin_that_takes_anothers_address(tracer, unwind):
    process = tracer.case("calls", "call_plugins", *[plugin(tracer, "first", 1000), plugin(tracer, "other", 3000)] * 3, unwind=unwind)
    report = tracer.exact_exit(process)
    assert len(set(process.output.split())) < 6
    assert (live(report, "first"), live(report, "other")) == ((3000, 3), (9000, 3))
    assert all("main" in functions(s) for s in report["stacks"] if "plugin_entry" in functions(s))


def test_dlopen_by_bare_name_still_uses_the_runpath(tracer):
    program = tracer.compile("calls.c", f"-Wl,--enable-new-dtags,-rpath,{plugin(tracer, 'first', 1000).parent}")
    assert under(tracer.exact_exit(tracer.start(program, "call_plugins", "libfirst.so")), "first") == 1000


@pytest.mark.plain
def test_1100_libraries(tracer):
    paths = [shutil.copy(plugin(tracer, "first", 1000), tracer.folder / f"lib{n}.so") for n in range(1100)]
    report = tracer.exact_exit(tracer.case("calls", "call_plugins", *paths, KEEP_PLUGINS=1))
    assert len({s["frames"][0]["module"] for s in report["stacks"] if functions(s)[0] == "first"}) == 1100


def test_a_binary_that_is_rebuilt_during_the_run(tracer):
    program = shutil.copy(tracer.compile("calls.c"), tracer.folder / "app")
    process = tracer.start(program, "wait_then_allocate").ready()
    program.unlink()
    shutil.copy(tracer.compile("stacks.c"), program)
    assert functions(tracer.exact_exit(process)["stacks"][0])[:3] == ["during", "wait_then_allocate", "main"]


def test_a_plugin_with_no_build_id_that_is_rebuilt_in_place(tracer):
    builds = [tracer.compile("plugin.c", "-shared", "-fPIC", "-Wl,--build-id=none", f"-DNAME={name}", f"-DSIZE={size}")
              for name, size in (("first", 1000), ("other", 3000))]
    path = shutil.copy2(builds[0], tracer.folder / "plugin.so")
    process = tracer.case("calls", "reload_plugin", path)
    assert process.stdout.readline().startswith("0x")
    process.ready()
    shutil.copyfile(builds[1], path)
    report = tracer.exact_exit(process)
    assert (live(report, "first"), live(report, "other")) == ((1000, 1), (3000, 1))


@needs_root
def test_symbolize_by_root_leaves_snapshots_with_their_owner(tracer, stripped):
    directory = tracer.directory(tracer.start(stripped).finish())
    os.chown(directory / "exit.snap", 65534, 65534)
    assert "2 of 2" in tracer.mtracer("symbolize", directory, "--debug-dir", "kept").stdout
    assert (directory / "exit.snap").stat().st_uid == 65534


def test_templates_and_lambdas(tracer):
    process = tracer.start(tracer.compile("operators.cc"))
    names = {frame.get("function") for stack in tracer.exact_exit(process)["stacks"] for frame in stack["frames"]}
    assert {"shop::Basket<long>::fill(int)", "shop::Basket<long>::fill(int)::{lambda()#1}::operator()() const"} <= names
    check_massif(tracer.directory(process) / "exit.massif")
    assert "shop::Basket::fill::{lambda}::operator() (operators.cc:" in tracer.mtracer("print", tracer.directory(process)).stdout


@pytest.mark.parametrize("mangled, plain", [
    ("_ZN3app4grow17h0123456789abcdefE", "app::grow"), ("_RNvCs1234_3app4grow", "app::grow"),
    ("_Z20000" + "n" * 20000 + "v", "n" * 20000 + "()")], ids=["rust_legacy", "rust_v0", "20kB"])
def test_mangled_names(tracer, mangled, plain):
    library = tracer.compile("plugin.c", "-shared", "-fPIC", "-g0", f"-DNAME={mangled}")
    report = tracer.exact_exit(tracer.case("calls", "call_plugins", library))
    assert plain in {stack["frames"][0].get("function") for stack in report["stacks"]}


@pytest.mark.skipif(not shutil.which("rustc"), reason="needs rustc")
def test_a_rust_path_starts_at_the_programs_own_code(tracer):
    sh("rustc", "-g", "-Csymbol-mangling-version=v0", PROGRAMS / "manglings.rs", "-o", tracer.folder / "app")
    text = tracer.mtracer("print", tracer.directory(tracer.start(tracer.folder / "app").finish())).stdout
    assert re.search(r"4.0 kB +1  manglings::store::grow \(manglings.rs:4\) < manglings::main < main\n", text)


def test_awkward_text_stays_text_everywhere(tracer):
    awkward = "a\nb#c\"d\033[31m'e"
    program = shutil.copy(tracer.compile("calls.c", "-g0"), tracer.folder / awkward)
    process = tracer.start(program, "wait_then_allocate", awkward).ready()
    tracer.mtracer("snap", process.pid, "--label", awkward)
    outputs = [tracer.mtracer("ps").stdout]
    directory = tracer.directory(process.finish())
    outputs += [tracer.mtracer(command, directory).stdout for command in ("print", "list", "diff")]
    outputs += [(directory / "log").read_text(), directory.name]
    assert not any("\033" in text or "\nb#" in text for text in outputs)
    report = json.loads(tracer.mtracer("print", directory, "--json").stdout)
    assert report["command"].endswith(awkward) and report["stacks"][0]["frames"][0]["module"] == awkward
    for path in directory.glob("*.massif"):
        check_massif(path)
