"""Names from the debug information that linkers and distributions really make. gdb is the judge."""

import re
import shutil

import pytest
from harness import FIXTURES, PROGRAMS, functions, line_of, sh, skip_without
from test_names import CHAIN, chain_in


def shell(tracer, script):
    return sh("sh", "-ec", script, cwd=tracer.folder)


def first_frame(tracer, program):
    return tracer.exact_exit(tracer.start(program))["stacks"][0]["frames"][0]


def ask_gdb(program, question, frame):
    return sh("gdb", "-nx", "-batch", "-ex", f"{question}{frame['offset'] - 1}", program).stdout


@pytest.mark.parametrize("build", ["gcc", "gcc -gdwarf-4 -gz", "gcc -fuse-ld=gold", "clang"])
def test_lines_that_the_linker_discarded_are_never_shown(tracer, build):
    unused = "".join(f"  sink = malloc(n + {i});\n" for i in range(900))
    (tracer.folder / "app.c").write_text(
        f"#include <stdlib.h>\nvoid *volatile sink;\nvoid unused(int n) {{\n{unused}}}\nint main(void) {{\n  sink = malloc(5000);\n}}\n")
    shell(tracer, f"{build} -g -ffunction-sections -Wl,--gc-sections app.c -o app")
    frame = first_frame(tracer, "./app")
    assert (frame["function"], frame["line"]) == ("main", 906) and ask_gdb(tracer.folder / "app", "info line *", frame).startswith("Line 906 ")


def build_with_dwz(tracer, folder, options, *defines):
    shell(tracer, f"""mkdir -p {folder}/debug/.dwz; cd {folder}
        gcc -O2 -g {' '.join(defines)} {PROGRAMS}/inlines.c -o app; cp app twin
        objcopy --only-keep-debug app debug/app.debug; cp debug/app.debug debug/twin.debug; strip app
        dwz -m debug/.dwz/common {options} debug/app.debug debug/twin.debug""")


@pytest.mark.parametrize("options", ["-r", "-r -5", "-M /usr/lib/debug/.dwz/mtrace-test", "-5 -M /usr/lib/debug/.dwz/mtrace-test"])
@pytest.mark.parametrize("how", ["--debug-dir", "--sysroot"])
def test_what_dwz_shared_is_found(tracer, options, how):
    build_with_dwz(tracer, "root/usr/lib", options)
    directory = tracer.directory(tracer.start("root/usr/lib/app").finish())
    build_id = tracer.json("print", directory)["stacks"][0]["frames"][0]["build_id"]
    shell(tracer, f"""cd root/usr/lib/debug; mkdir -p .build-id/{build_id[:2]}; ln -s ../../app.debug .build-id/{build_id[:2]}/{build_id[2:]}.debug
        {'mv .dwz/common .dwz/mtrace-test' if '-M' in options else ''}""")
    tracer.mtracer("symbolize", directory, how, "root")
    assert chain_in(tracer.json("print", directory)) == CHAIN


@pytest.mark.parametrize("version", ["", "-5"])
def test_what_dwz_shared_for_another_build_is_never_used(tracer, version):
    build_with_dwz(tracer, "ours", f"{version} -M {tracer.folder}/common")
    build_with_dwz(tracer, "other", f"{version} -M {tracer.folder}/common", "-Dinnermost=innerMOST", "-Dmiddle=midDLE")
    shell(tracer, "cp ours/debug/app.debug ours; objcopy --add-gnu-debuglink=ours/app.debug ours/app; cp other/debug/.dwz/common .")
    report = tracer.exact_exit(tracer.start("ours/app"))
    assert "MOST" not in str(report) and "DLE" not in str(report) and "outer" in functions(report["stacks"][0]) and "dwz" in str(report["notes"])
    shutil.copy(tracer.folder / "ours/debug/.dwz/common", tracer.folder)
    tracer.mtracer("symbolize", tracer.directories()[0])
    report = tracer.json("print", tracer.directories()[0])
    assert chain_in(report) == CHAIN and "notes" not in report


def test_a_stripped_file_that_keeps_its_link_gets_no_note_about_dwz(tracer):
    build_with_dwz(tracer, "ours", "-r")
    shell(tracer, "objcopy --dump-section .gnu_debugaltlink=link ours/debug/app.debug unused; objcopy --add-section .gnu_debugaltlink=link ours/app")
    assert "notes" not in tracer.exact_exit(tracer.start("ours/app"))


def test_minidebuginfo_names_functions_and_the_hint_is_of_lines(tracer):
    shell(tracer, f"""objcopy --only-keep-debug {tracer.compile('inlines.c')} mini; objcopy -S --keep-symbol=outer --keep-symbol=main mini; xz mini
        strip -o app {tracer.compile('inlines.c')}; objcopy --add-section .gnu_debugdata=mini.xz app""")
    frame = first_frame(tracer, "./app")
    assert frame["function"] == "outer" and ask_gdb(tracer.folder / "app", "info symbol ", frame).startswith("outer + ")
    assert "app has no line numbers; build it with -g" in tracer.mtracer("print", tracer.directories()[0]).stdout


def test_a_program_with_gaps_between_its_segments_has_a_build_id(tracer):
    program = tracer.compile("inlines.c", "-Wl,-z,max-page-size=0x200000")
    shell(tracer, f"strip -o app {program}")
    directory = tracer.directory(tracer.start("./app").finish())
    tracer.mtracer("symbolize", directory, "--debug-dir", program.parent)
    assert chain_in(tracer.json("print", directory)) == CHAIN


def test_a_dwo_file_is_found_beside_the_program(tracer):
    shell(tracer, f"mkdir bin; cd bin; gcc -O2 -g -gsplit-dwarf -fdebug-prefix-map=$PWD=. {PROGRAMS}/inlines.c -o app")
    assert chain_in(tracer.exact_exit(tracer.start("bin/app"))) == CHAIN


def test_debuginfod_is_asked_only_on_request(tracer):
    shell(tracer, f"mkdir served; cp {tracer.compile('inlines.c')} served; strip -o app served/inlines")
    directory = tracer.directory(tracer.start("./app").finish())
    assert "--debuginfod" in tracer.mtracer("print", directory).stdout and "--debuginfod" in tracer.mtracer("symbolize", directory).stdout
    assert "names no server" in tracer.mtracer("symbolize", directory, "--debuginfod", env={"DEBUGINFOD_URLS": ""}, status=2).stderr
    assert "debuginfod" not in sh("ldd", tracer.build / "mtracer").stdout
    # The server has no option for its address, so it gets a network of its own that has only loopback.
    script = f"""ip link set lo up; export DEBUGINFOD_CACHE_PATH=$PWD/cache
        {tracer.build}/mtracer symbolize {directory} --debuginfod 2>refused; rm -rf cache
        DEBUGINFOD_URLS= debuginfod -p 8002 -d :memory: -F served 2>log & trap "kill $!" EXIT
        until debuginfod-find debuginfo served/inlines 2>/dev/null; do rm -rf cache; sleep 0.1; done; rm -r cache
        {tracer.build}/mtracer symbolize {directory} --debuginfod"""
    skip_without("unshare", "-Urn", "true")
    sh("unshare", "-Urn", "sh", "-ec", script, cwd=tracer.folder, env=tracer.environment(DEBUGINFOD_URLS="http://127.0.0.1:8002"))
    assert chain_in(tracer.json("print", directory)) == CHAIN and "failed: Connection refused" in (tracer.folder / "refused").read_text()


def test_symbolize_keeps_the_notes_that_are_not_about_names(tracer):
    shell(tracer, f"strip -o app {tracer.compile('handlers.c')}")
    directory = tracer.directory(tracer.start("./app", "fork_anywhere", 1, leaks=1, children="none").finish())
    notes = tracer.snapshot(directory)["notes"]
    assert "2 of 2" in tracer.mtracer("symbolize", directory, "--debug-dir", tracer.compile("handlers.c").parent).stdout
    assert "no scan" in notes[0] and tracer.snapshot(directory)["notes"] == notes


def test_code_that_the_linker_merged_is_marked(tracer):
    twins = "".join(f"__attribute__((noinline)) void {name}(int n) {{ sink = malloc(n); sink = 0; }}\n" for name in ("new_invoice", "new_session"))
    (tracer.folder / "app.c").write_text(
        f"#include <stdlib.h>\nvoid *volatile sink;\n{twins}int main(int n, char **v) {{ new_invoice(n); new_session(9000 * n); }}\n")
    shell(tracer, "gcc -O2 -g -fno-ipa-icf -ffunction-sections -fuse-ld=gold -Wl,--icf=all app.c -o app")
    frame = first_frame(tracer, "./app")
    assert {frame["function"], frame["shared_with"]} == {"new_invoice", "new_session"}
    for name in ("new_invoice", "new_session"):
        assert re.search(r"9\.0 kB.*\[code shared with new_\w+\] < main", tracer.mtracer("print", tracer.directories()[0], "--focus", name).stdout)
    assert "shared_with" not in str(tracer.exact_exit(tracer.start(tracer.compile("service.cc"))))


def test_massifs_own_files_are_folded_and_demangled(tracer):
    (tracer.folder / "app.cc").write_text(
        "#include <map>\n#include <string>\n#include <vector>\nstd::map<int, std::vector<std::string>> table;\n"
        "__attribute__((noinline)) void fill() { for (int i = 0; i < 999; i++) table[i].emplace_back(99, 'x'); }\nint main() { fill(); }\n")
    shell(tracer, "g++ -std=c++20 -O2 -g app.cc -o app; valgrind -q --tool=massif --massif-out-file=cxx ./app")
    (tracer.folder / "app.rs").write_text("#[inline(never)] fn fill() -> Vec<String> { (0..999).map(|n| format!(\"{:99}\", n)).collect() }\n"
                                          "fn main() { println!(\"{}\", fill().len()); }\n")
    shell(tracer, "rustc -O -g app.rs -o app; valgrind -q --tool=massif --massif-out-file=rust ./app")
    for name in ("cxx", "rust"):
        assert re.search(r"B  (fill|app::fill|\{closure#0\})", tracer.mtracer("print", name, "peak", "--by", "function").stdout.splitlines()[2])
        assert "_ZN" not in tracer.mtracer("print", name, "peak", "--full", "--tree", "--threshold", 0).stdout


@pytest.mark.parametrize("name,script", [
    ("heaptrack", "heaptrack -o out {0} >/dev/null; mv out.* file"),
    ("DHAT", "valgrind -q --tool=dhat --dhat-out-file=file {0}"),
    ("jemalloc", "MALLOC_CONF=prof:true,prof_final:true LD_PRELOAD=libjemalloc.so.2 {0}; mv jeprof.* file"),
    ("gperftools", "HEAPPROFILE=out LD_PRELOAD=libtcmalloc.so.4 {0}; mv out.0001.heap file"),
    ("pprof", "{1}/mtracer export --format pprof {2}/format-1.snap -o file"),
    ("pprof", "{1}/mtracer export --format pprof {2}/format-1.snap -o ours; go tool pprof -symbolize=none -proto ours >file"),
])
def test_another_tools_file_is_named(tracer, name, script):
    shell(tracer, script.format(tracer.compile("inlines.c"), tracer.build, FIXTURES))
    assert re.search(f"it is (a )?{name}.*`", tracer.mtracer("print", "file", status=2).stderr)


@pytest.mark.parametrize("compiler, version", [("gcc", 4), ("gcc", 5), ("clang", 4), ("clang", 5)])
def test_a_scan_names_variables_and_types_from_split_dwarf(tracer, compiler, version):
    program = tracer.compile("untraced.c", "-gsplit-dwarf", f"-gdwarf-{version}", compiler=compiler)
    rows = tracer.json("holders", tracer.start(program, "known", LD_PRELOAD="").ready().pid)["holders"]
    [row] = [row for row in rows if row["root"]["name"] == "items"]
    assert row["type"] == "item" and row["root"]["file"].endswith("untraced.c")
    assert row["root"]["line"] == line_of(PROGRAMS / "untraced.c", "struct item *items")
