"""Callers in Go, .NET, Node and Java, and the flags that `run` adds for them."""

import json
import os
import re
import shutil
import stat
from pathlib import Path

import pytest
from harness import PROGRAMS, ROOT, sh, status_kb, until

INCIDENTS = ROOT / "bench/workloads/incidents"
pytestmark = pytest.mark.plain


@pytest.fixture(scope="module", params=["Debian", "conda-forge"])
def go(request, conda):
    return "go" if request.param == "Debian" else conda("go-nocgo") / "bin/go"


def build_go(tracer, go, *sources, flags=()):
    for source in sources:
        shutil.copy(source, tracer.folder)
    (tracer.folder / "go.mod").write_text("module probe\ngo 1.18\n")
    sh(go, "build", "-buildvcs=false", "-o", "probe", *flags, cwd=tracer.folder, env=os.environ | {"CGO_ENABLED": "1", "CC": "gcc"})
    return tracer.folder / "probe"


def run(tracer, *command, **settings):
    return tracer.start(tracer.build / "mtracer", "run", *command, LD_PRELOAD="", **settings)


def own_frames(frames):
    """Without the runtime's, and the wrappers that its tracebacks leave out."""
    return [frame for frame in frames if re.fullmatch(r"main\.(\w+)", frame[0])
            and not frame[0].startswith(("main._", "main.main.")) and "Cfunc" not in frame[0]]


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w", "-buildmode=pie")], ids=["whole", "stripped"])
def test_gos_stacks_are_those_of_runtime_callers(tracer, go, flags):
    process = tracer.start(build_go(tracer, go, *(PROGRAMS / "go").iterdir(), flags=flags), GOMAXPROCS=4, depth=256, events=1).finish()
    expected = json.loads(process.output)
    directory = tracer.wait_for(process, "exit")
    events = [json.loads(line) for line in tracer.mtracer("events", directory, "--json", "--min-size", 100000, "--max-size", 103000).stdout.splitlines()]
    found = {str(event["size"]): event["frames"] for event in events}
    assert len(expected) > 640 and found.keys() == expected.keys()
    for number, frames in found.items():
        ours = [(frame["function"], frame["file"], frame["line"]) for frame in frames if frame.get("language") == "go"]
        theirs = [(frame["Function"], frame["File"], frame["Line"]) for frame in expected[number]]
        assert own_frames(ours) == own_frames(theirs) != [], number
    assert any(frame.get("function") == "call_back" for frames in found.values() for frame in frames[1:]) or flags


@pytest.mark.parametrize("flags", [(), ("-ldflags=-s -w",)], ids=["whole", "stripped"])
def test_a_go_program_that_returns_from_main_is_gated(tracer, go, flags):
    program = build_go(tracer, go, INCIDENTS / "strings.go", flags=flags)
    errors = run(tracer, "--leaks", "--fail-over", 0, program, "returns").finish(1).errors
    assert re.search(r"20.0 MB +(19,9\d\d|20,000) .*  main.resolve \(strings.go:12\) < main.main \(strings.go:17\)\n +2.0 MB.*  main.logLine", errors)
    source = tracer.folder / "strings.go"
    source.write_text(re.sub(r"C.strlen\(C.CString\((.*?)\)\) }", r"C.free(unsafe.Pointer(C.CString(\1))) }", source.read_text())
                      .replace('"os"', '"os"; "unsafe"'))
    run(tracer, "--leaks", "--fail-over", 0, build_go(tracer, go, flags=flags), "returns").finish()


@pytest.fixture(scope="module", params=["Debian", "conda-forge"])
def node(request, conda):
    return "node" if request.param == "Debian" else conda("nodejs") / "bin/node"


GROWER = """globalThis.kept = [];
function grow(n) { for (let i = 0; i < n; i++) if (i % 1000 == 0) kept.push(Buffer.allocUnsafeSlow(5000)); }
grow(5e6); console.log('ready'); process.stdin.resume();"""


@pytest.mark.parametrize("wrapper", [(), ("--runtime-flags", "env")])
def test_run_names_nodes_functions_and_leaves_no_file(tracer, node, wrapper):
    (tracer.folder / "grow.js").write_text(GROWER)
    process = run(tracer, "--dir", "heap", *wrapper, node, "grow.js").ready()
    report = tracer.snap(process)
    perf_map = Path(f"/tmp/perf-{report['pid']}.map")
    assert stat.S_IMODE(perf_map.stat().st_mode) == 0o600
    assert re.search(r"where\n +25.\d MB +[\d,]+  grow \(grow.js:2\)", tracer.mtracer("print", "heap", "--depth", 1).stdout)
    assert "added " in process.finish().errors and "--perf-basic-prof" in process.errors
    until(lambda: not perf_map.exists() and sorted(path.name for path in tracer.folder.iterdir()) == ["grow.js", "heap"])


def test_run_keeps_the_users_own_flags_and_map_and_can_add_none(tracer):
    script = ("-e", "console.log(process.pid, process.execArgv.join())")
    pid, flags = run(tracer, "node", "--perf-basic-prof-only-functions", *script).finish().output.split(None, 1)
    assert flags.startswith("--interpreted-frames-native-stack,--perf-basic-prof-only-functions,")
    Path(f"/tmp/perf-{pid}.map").unlink()
    assert run(tracer, "--no-runtime-flags", "node", *script).finish().output.split()[1].startswith("-e,")


INLINER = """const kept = [];
function make() { return Buffer.allocUnsafeSlow(9000); }
function open(i) { const buffer = make(); if (i % 4 == 0) kept.push(buffer); return buffer; }
function handle(i) { return open(i).length; }
function serve() { for (let i = 0; i < 400; i++) handle(i); }
%PrepareFunctionForOptimization(handle); %NeverOptimizeFunction(serve);
serve(); gc(); gc(); setTimeout(() => console.log('ready'), 300);
process.stdin.on('data', () => { %OptimizeFunctionOnNextCall(handle); serve(); gc(); gc(); setTimeout(() => console.log('ready'), 300); });"""


def test_blocks_do_not_move_when_their_function_is_inlined(tracer, node):
    (tracer.folder / "inline.js").write_text(INLINER)
    process = run(tracer, "--dir", "heap", node, "--allow-natives-syntax", "--expose-gc", "--no-lazy-feedback-allocation", "inline.js").ready()
    tracer.snap(process)
    for _ in range(5):
        process.go().ready()
    tracer.snap(process)
    text = tracer.mtracer("diff", "heap", "--metric", "live_bytes", env={"COLUMNS": 200}).stdout
    assert re.search(r"where\n +\+\d.\d MB +\+[\d,]+  make .*< open < handle.*\n +now inlined", text) and not re.search(r"-\d.\d MB", text)
    assert "only await a collection" in text


@pytest.fixture(scope="module", params=["Debian", "conda-forge"])
def java(request, conda):
    return shutil.which("java") if request.param == "Debian" else conda("openjdk") / "bin/java"


KEEPER = """import java.nio.*; import java.util.*;
public class Keeper {
    static List<ByteBuffer> kept = new ArrayList<>();
    static void keep() { kept.add(ByteBuffer.allocateDirect(2000)); }
    static void waste() { ByteBuffer.allocateDirect(20000); }
    public static void main(String[] a) throws Exception {
        for (int round = 0; ; round++) {
            if (round % 4 == 1) { System.gc(); Thread.sleep(300); }
            for (int i = 0; i < 500; i++) { keep(); waste(); }
            System.out.println("ready");
            if (System.in.read() < 0) return;
        }
    }
}"""
COMPILED = ("-Xbatch", "-XX:-Inline", "-XX:Tier3InvocationThreshold=10", "-XX:Tier0InvokeNotifyFreqLog=2")


def compile_keeper(tracer):
    (tracer.folder / "Keeper.java").write_text(KEEPER)
    sh("javac", "Keeper.java", cwd=tracer.folder)


def test_a_jvm_is_asked_for_its_map_and_garbage_is_not_called_a_leak(tracer, java):
    compile_keeper(tracer)
    process = run(tracer, "--dir", "heap", java, *COMPILED, "Keeper").ready()
    for _ in range(8):
        pid = tracer.snap(process.go().ready())["pid"]
    first, *others = tracer.json("why", "heap")["findings"]
    assert "Keeper.keep" in first["summary"] and (first["verdict"], first["confidence"]) == ("growing", "sure")
    assert [each["verdict"] for each in others if "Keeper.waste" in each["summary"]] == ["fluctuating"]
    assert "Full thread dump" not in process.finish().output
    until(lambda: not Path(f"/tmp/perf-{pid}.map").exists())


@pytest.mark.parametrize("flag", ["-XX:+DisableAttachMechanism", "-Xrs", "untraced"])
def test_a_jvm_that_cannot_bear_it_gets_no_signal(tracer, flag):
    compile_keeper(tracer)
    if flag == "untraced":
        process = tracer.start("java", "-Xmx32m", "Keeper", LD_PRELOAD="").ready()
        tracer.mtracer("why", process.pid, "--for", 0)
        assert not Path(f"/tmp/.java_pid{process.pid}").exists()
    else:
        process = tracer.start("java", flag, "Keeper").ready()
        assert "PreserveFramePointer" in str(tracer.snap(process)["notes"])
    assert process.finish().output == "" and not Path(f"/tmp/perf-{process.pid}.map").exists()


def test_dotnets_methods_have_one_row_each(tracer, conda):
    dotnet = conda("dotnet-sdk") / "lib/dotnet/dotnet"
    settings = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_CLI_HOME": str(tracer.folder)}
    version = sh(dotnet, "--version", env=os.environ | settings).stdout.split(".")[0]
    shutil.copy(INCIDENTS / "Leak.cs", tracer.folder)
    (tracer.folder / "Leak.csproj").write_text(f'<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType><TargetFramework>net{version}.0'
                                               "</TargetFramework><UseAppHost>false</UseAppHost></PropertyGroup></Project>")
    sh(dotnet, "build", "-c", "Release", "-o", "out", "--source", tracer.folder, "--disable-build-servers", cwd=tracer.folder, env=os.environ | settings)
    process = run(tracer, "--dir", "heap", dotnet, "out/Leak.dll", **settings)
    for _ in range(6):
        assert process.go().stdout.readline() == "ok\n"
        report = tracer.snap(process)
    assert re.search(r"where\n +120.0 MB +120,00\d  Svc.Encode < Svc.Main", tracer.mtracer("print", "heap").stdout)
    assert any(frame.get("language") == "dotnet" for stack in report["stacks"] for frame in stack["frames"])
    process.finish()
    until(lambda: not list(Path("/tmp").glob(f"perf*-{report['pid']}.map")))


SELDOM = """import java.util.*; import java.util.zip.*;
public class Seldom {
    static List<Deflater> kept = new ArrayList<>();
    static void innocent() { new Deflater().end(); }
    static void guilty() { kept.add(new Deflater()); }
    static void handle(int i) { innocent(); if (i % 1000 == 0) guilty(); }
    public static void main(String[] a) throws Exception {
        for (int i = 1; i <= 20000; i++) handle(i);
        System.out.println("ready");
        System.in.read();
    }
}"""


def test_a_method_that_is_not_compiled_is_not_taken_for_another(tracer, java):
    (tracer.folder / "Seldom.java").write_text(SELDOM)
    sh("javac", "Seldom.java", cwd=tracer.folder)
    process = run(tracer, "--dir", "heap", java, "-Xbatch", "-XX:-Inline", "Seldom").ready()
    tracer.snap(process)
    text = tracer.mtracer("print", "heap", "--focus", "Seldom", "--metric", "live_bytes", env={"COLUMNS": 200}).stdout
    assert re.search(r"where\n +5.\d MB .*Deflater.* < … < Seldom.handle.*\n +through methods that Java has not compiled", text)
    assert not re.search(r"[kM]B .*innocent", text)


SPIKE = """import java.lang.reflect.*; import sun.misc.Unsafe;
public class Spike {
    public static void main(String[] a) throws Exception {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        Unsafe unsafe = (Unsafe) field.get(null);
        long[] blocks = new long[3000];
        for (int i = 0; i < blocks.length; i++) unsafe.setMemory(blocks[i] = unsafe.allocateMemory(50000), 50000, (byte) 1);
        for (int i = 0; i < blocks.length; i++) if (i % 100 != 99) unsafe.freeMemory(blocks[i]);
        System.out.println("ready");
        System.in.read();
    }
}"""


def test_the_trim_that_is_advised_for_java_gives_back_what_it_foretold(tracer):
    (tracer.folder / "Spike.java").write_text(SPIKE)
    sh("javac", "Spike.java", cwd=tracer.folder)
    process = tracer.start("java", "Spike", LD_PRELOAD="").ready()
    advice = re.search(r"run `(jcmd PID .*)`, which would give back ([\d.]+) MB", tracer.mtracer("inspect", process.pid).stdout)
    before = status_kb(process.pid, "VmRSS")
    sh(*advice[1].replace("PID", str(process.pid)).split())
    assert (before - status_kb(process.pid, "VmRSS")) * 1024 >= float(advice[2]) * 1e6 / 2
