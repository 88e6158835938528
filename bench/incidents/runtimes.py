"""Incidents in programs that an interpreter or a virtual machine runs."""

import itertools
import time
from functools import partial

from incidents.scene import PYTHON, SOURCES, Incident, Scene, conda, free_port, request
from measure import converse

SCRIPTS = {
    "Perl": ("perl", "-e", '$| = 1; while (<STDIN>) { $SEEN{$n++} = "x" x 1000 for 1..20000; print "\\n" }'),
    "Ruby": ("ruby", "-e", '$stdout.sync = true; SEEN = []; while $stdin.gets do 20000.times { SEEN << "x" * 1000 }; puts end'),
    "PHP": ("php", "-r", 'while (fgets(STDIN)) { for ($i = 0; $i < 20000; $i++) $seen[] = str_repeat("x", 1000) . $i; echo "\\n"; }'),
    "Lua": ("lua5.4", "-e", 'SEEN = {} while io.read() do for i = 1, 20000 do SEEN[#SEEN + 1] = ("x"):rep(1000) .. i end print() io.flush() end'),
}


def script(command: tuple[str, ...], scene: Scene) -> str:
    process = scene.trace(*command)
    return scene.why(process.pid, seconds=9, work=lambda: converse(process, ""))


def pricing(bug: str, scene: Scene) -> str:
    port, numbers = free_port(), itertools.count()
    process = scene.trace(PYTHON, SOURCES / "pricing.py", BUG=bug, PORT=str(port))
    return scene.why(process.pid, seconds=9, work=lambda: request(port, (f"/quote?id={next(numbers)}" for _ in range(600))))


def inspected(command: tuple[object, ...], path: str, scene: Scene, **environment: str) -> str:
    port, numbers = free_port(), itertools.count()
    process = scene.start(*command, port, PORT=str(port), **environment)
    return scene.why(process.pid, seconds=9, work=lambda: request(port, (f"{path}{next(numbers)}" for _ in range(200))))


def tasks(scene: Scene) -> str:
    return inspected((conda("python=3.12", "aiohttp") / "bin/python", SOURCES / "polls.py"), "/", scene)


def losses(scene: Scene) -> str:
    scene.trace(conda("python=3.12", "pytorch-cpu") / "bin/python", SOURCES / "losses.py").wait()
    return scene.screen("why", "heap")


def program_of(name: str, package: str | None) -> object:
    """Debian's, or that of conda-forge's package."""
    return conda(package) / "bin" / name if package else name


def node(source: str, package: str | None, scene: Scene) -> str:
    port, numbers = free_port(), itertools.count()
    process = scene.trace(program_of("node", package), SOURCES / source, port, PORT=str(port))
    return scene.why(process.pid, seconds=30, work=lambda: request(port, (f"/{next(numbers)}" for _ in range(300))))


def java(name: str, package: str | None, scene: Scene) -> str:
    scene.do("javac", "-d", ".", SOURCES / f"{name}.java")
    process = scene.trace(program_of("java", package), "-Xmx128m", name)
    time.sleep(20)
    return scene.why(process.pid, seconds=30)


def go(package: str | None, scene: Scene) -> str:
    scene.do(program_of("go", package), "build", "-o", "strings", SOURCES / "strings.go", CGO_ENABLED="1", CC="gcc")
    scene.trace("--leaks", "./strings", "returns").wait()
    return scene.screen("why", "heap")


DOTNET_PROJECT = '<Project Sdk="Microsoft.NET.Sdk"><PropertyGroup><OutputType>Exe</OutputType><TargetFramework>net8.0</TargetFramework>' \
                 '<UseAppHost>false</UseAppHost></PropertyGroup><ItemGroup><Compile Include="{}" /></ItemGroup></Project>'


def dotnet(scene: Scene) -> str:
    program = conda("dotnet-sdk=8") / "lib/dotnet/dotnet"
    settings = {"DOTNET_CLI_TELEMETRY_OPTOUT": "1", "DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "DOTNET_CLI_HOME": str(scene.folder)}
    (scene.folder / "Leak.csproj").write_text(DOTNET_PROJECT.format(SOURCES / "Leak.cs"))
    scene.do(program, "build", "-c", "Release", "-o", "out", "--source", scene.folder, "--disable-build-servers", **settings)
    process = scene.trace(program, "out/Leak.dll", **settings)
    return scene.why(process.pid, seconds=9, work=lambda: converse(process, ""))


INCIDENTS = [
    *(Incident(f"{name} script", partial(script, command), [f"growing.*it runs {name}"], command[:1]) for name, command in SCRIPTS.items()),
    Incident("Python dict", partial(pricing, "cache"), ["_seen"]),
    Incident("Python lru_cache", partial(pricing, "lru"), [r"Quote.*total"]),
    Incident("Python log handler", partial(pricing, "log"), ["pending"]),
    *(Incident(f"Python {bug}, untraced", partial(inspected, (PYTHON, SOURCES / "pricing.py"), "/quote?id=", BUG=bug), [holder])
      for bug, holder in (("cache", "_seen"), ("lru", r"Quote\.total"), ("log", r"\.pending"))),
    Incident("aiohttp tasks, untraced", tasks, ["await_receipt"], ["micromamba"]),
    Incident("tornado listeners, untraced", partial(inspected, (PYTHON, SOURCES / "listeners.py"), "/?id="), [r"entries from rollback_twophase\.listeners"]),
    Incident("torch losses", losses, ["evaluate"], ["micromamba"]),
    *(incident for source, packages in (("Debian", (None, None, None)), ("conda-forge", ("nodejs", "openjdk", "go-nocgo"))) for incident in (
        Incident(f"Node uploads, {source}", partial(node, "uploads.js", packages[0]), ["keepUpload"], ["node", "micromamba"]),
        Incident(f"Node listener, {source}", partial(node, "listener.js", packages[0]), ["openUpload|in handle .*--no-turbo-inlining"], ["node", "micromamba"]),
        Incident(f"Java inflaters, {source}", partial(java, "Leak", packages[1]), ["decodeBody", "frame"], ["javac", "micromamba"]),
        Incident(f"Java sessions, {source}", partial(java, "Svc", packages[1]),
                 ["Session|Inflater.*(Svc.handle|FutureTask.run).*-XX:-Inline", "reply|Unsafe.*(Svc.handle|FutureTask.run).*-XX:-Inline"],
                 ["javac", "micromamba"]),
        Incident(f"Go strings, {source}", partial(go, packages[2]), ["resolve"], ["go", "micromamba"]))),
    Incident(".NET blocks", dotnet, ["Encode"], ["micromamba"]),
]
