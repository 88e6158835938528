"""What tracing adds to real programs, beside other tools."""

import subprocess
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean

from measure import MB, OUTPUT, ROOT, WORKLOADS, Job, compiled, interleave, measure, median, mtracer_json, ratio, target, traced, under_heaptrack

PAGE_FIGURES = ("resident_bytes", "private_bytes", "copied_bytes")  # which an event log does not have


def load_redis(_server: "subprocess.Popen[str]") -> None:
    while not (OUTPUT / "redis.sock").exists():
        time.sleep(0.002)
    for command in ("redis-benchmark -s redis.sock -t set,get,lpush,hset -n 150000 -r 100000 -P 16 -q",
                    "redis-cli -s redis.sock shutdown nosave"):
        subprocess.run(command.split(), cwd=OUTPUT, check=True, stdout=subprocess.DEVNULL)


PROGRAMS = {
    "python": Job(["/usr/bin/python3", f"{WORKLOADS}/records.py"], {"PYTHONMALLOC": "malloc", "MTRACE_PYTHON": "off"}),
    "sqlite": Job(["sqlite3", ":memory:", "-init", f"{WORKLOADS}/index.sql", ".quit"]),
    "perl": Job(["perl", f"{WORKLOADS}/words.pl"]),
    "lua": Job(["lua5.4", f"{WORKLOADS}/trees.lua"]),
    "clang": Job(["clang++", "-fintegrated-cc1", "-fsyntax-only", "-std=c++17", f"{WORKLOADS}/unit.cc"]),
    "bash": Job(["bash", f"{WORKLOADS}/strings.sh"]),
    "jq": Job(["jq", "-n", "-f", f"{WORKLOADS}/groups.jq"]),
    "clang-g": Job(["clang++", "-fintegrated-cc1", "-c", "-g", "-std=c++17", f"{WORKLOADS}/unit.cc"]),
    "redis": Job(["redis-server", "--port", "0", "--unixsocket", "redis.sock", "--save", "", "--logfile", "/dev/null"], drive=load_redis),
}


def under_massif(job: Job) -> Job:
    return replace(job, command=["valgrind", "--tool=massif", "--soname-synonyms=somalloc=*jemalloc*", *job.command])


def under_jemalloc(job: Job, options: str = "") -> Job:
    return replace(job, environment={**job.environment, "LD_PRELOAD": "libjemalloc.so.2", "MALLOC_CONF": options})


PEERS: dict[str, Callable[[Job], Job]] = {
    "massif": under_massif,
    "jemalloc": under_jemalloc,
    "jemalloc-prof": lambda job: under_jemalloc(job, "prof:true,prof_final:true"),
}


def compare(programs: dict[str, Job], tools: dict[str, Callable[[Job], Job]], rounds: int) -> dict[tuple[str, str, str], float]:
    """Prints a row for each program. Returns ratios by program, tool and figure."""
    print(f"{'':9}{'untraced':>16}" + "".join(f"{tool:>24}" for tool in tools))
    print(f"{'':9}{'s':>8}{'MB':>8}" + f"{'wall':>10}{'CPU':>7}{'+MB':>7}" * len(tools))
    ratios = {}
    for name, job in programs.items():
        jobs = {"untraced": job} | {tool: wrap(job) for tool, wrap in tools.items()}
        memory = {tool: sum(measure(each, watch=True).peaks.values()) / MB for tool, each in jobs.items()}
        costs = interleave(jobs, rounds)
        row = f"{name:9}{median(costs['untraced']):8.2f}{memory['untraced']:8.0f}"
        for tool in tools:
            for figure in ("wall", "cpu"):
                ratios[name, tool, figure] = ratio(costs[tool], costs["untraced"], figure)
            row += f"{ratios[name, tool, 'wall']:10.2f}{ratios[name, tool, 'cpu']:7.2f}{memory[tool] - memory['untraced']:7.0f}"
        print(row, flush=True)
    return ratios


def mean_of(ratios: dict[tuple[str, str, str], float], tool: str, figure: str = "wall") -> float:
    return geometric_mean(ratios[name, tool, figure] for name in PROGRAMS)


def run_programs(rounds: int, peers: bool) -> None:
    tools: dict[str, Callable[[Job], Job]] = {"mtrace": traced, "heaptrack": under_heaptrack, **(PEERS if peers else {})}
    ratios = compare(PROGRAMS, tools, rounds)
    print(f"{'geometric mean':25}" + "".join(f"{mean_of(ratios, tool):10.2f}{mean_of(ratios, tool, 'cpu'):7.2f}{'':7}" for tool in tools))

    def share(figure: str) -> float:
        return (mean_of(ratios, "mtrace", figure) - 1) / (mean_of(ratios, "heaptrack", figure) - 1)

    target("added wall time over heaptrack's", share("wall"), 1 / 10)
    target("added CPU over heaptrack's", share("cpu"), 1 / 5)


def run_light(rounds: int, _peers: bool) -> None:
    tools: dict[str, Callable[[Job], Job]] = {"sampled": lambda job: traced(job, sample="512K"), "paused": lambda job: traced(job, paused="1")}
    ratios = compare(PROGRAMS, tools, rounds)
    for tool in tools:
        target(f"wall time when {tool}, geomean", mean_of(ratios, tool), 1.03, "x")


def run_events(_rounds: int, _peers: bool) -> None:
    worst = 0.0
    for name, job in PROGRAMS.items():
        slowdown = measure(job).wall
        slowdown = measure(traced(job, events="1")).wall / slowdown
        log = max(OUTPUT.glob("mtrace.*/events.mtlog"), key=lambda path: path.stat().st_size)
        totals = mtracer_json("print", log.parent, "--top", 1)["totals"]
        logged = {name: value for name, value in totals.items() if name not in PAGE_FIGURES}
        if mtracer_json("print", log, "--at", "exit", "--top", 1)["totals"] != logged:
            raise SystemExit(f"the replay of {log} differs from its exit snapshot")
        events = totals["allocated_blocks"] + totals["freed_blocks"]
        worst = max(worst, log.stat().st_size / events)
        print(f"{name:9}{events:12,} events {log.stat().st_size / events:6.2f} B each {slowdown:6.2f}x wall, one run", flush=True)
    target("bytes for each logged event, worst program", worst, 4, " B")


def churn(threads: int, depth: int, pairs: int) -> Job:
    return Job([compiled(WORKLOADS / "churn.c"), str(threads), str(depth), str(pairs), "1000"])


def run_churn(rounds: int, _peers: bool) -> None:
    ratios = compare({"churn": churn(2, 20, 5_000_000)}, {"mtrace": traced, "heaptrack": under_heaptrack}, rounds)
    target("churn, 2 threads: added time over heaptrack's", (ratios["churn", "mtrace", "wall"] - 1) / (ratios["churn", "heaptrack", "wall"] - 1), 1 / 10)
    target("churn, 2 threads: wall time over untraced", ratios["churn", "mtrace", "wall"], 3, "x")
    pairs = 12_800_000
    costs = interleave({str(threads): traced(churn(threads, 20, pairs // threads)) for threads in (2, 64)}, rounds)
    print(f"CPU for each event: {median(costs['2'], 'cpu') / pairs / 2 * 1e9:.0f} ns at 2 threads")
    target("CPU for each event, 64 threads over 2", ratio(costs["64"], costs["2"], "cpu"), 1.5, "x")
    pairs = 5_000_000
    costs = interleave({"plain": churn(1, 10, pairs)} | {str(depth): traced(churn(1, depth, pairs)) for depth in (10, 100)}, rounds)
    added = {depth: (median(costs[depth]) - median(costs["plain"])) / pairs * 1e9 for depth in ("10", "100")}
    print(f"added for each malloc and free: {added['10']:.0f} ns at depth 10, {added['100']:.0f} ns at depth 100")


def run_against(baseline: Path, rounds: int) -> None:
    """The jobs of `programs` and `churn`, with this build and another in the same rounds."""
    jobs = PROGRAMS | {"churn 2": churn(2, 20, 5_000_000), "churn 64": churn(64, 20, 200_000), "depth 100": churn(1, 100, 5_000_000)}
    print(f"{'':12}{'baseline s':>12}{'wall':>8}{'CPU':>8}")
    walls, cpus = [], []
    for name, job in jobs.items():
        other = replace(job, environment={**job.environment, "LD_PRELOAD": str(baseline.resolve() / "libmtrace.so")})
        costs = interleave({"this": traced(job), "other": other}, rounds)
        walls.append(ratio(costs["this"], costs["other"]))
        cpus.append(ratio(costs["this"], costs["other"], "cpu"))
        print(f"{name:12}{median(costs['other']):12.2f}{walls[-1]:8.2f}{cpus[-1]:8.2f}", flush=True)
    target("wall time over the baseline's, geomean", geometric_mean(walls), 1, "x")
    target("CPU over the baseline's, geomean", geometric_mean(cpus), 1, "x")
    start = Job(["/bin/true"])
    costs = interleave({"this": traced(start), "other": replace(start, environment={"LD_PRELOAD": str(baseline.resolve() / "libmtrace.so")})}, 40 * rounds)
    target("the start and end of a program that does nothing, over the baseline's", ratio(costs["this"], costs["other"]), 1, "x")


def run_futexes(rounds: int, _peers: bool) -> None:
    job = Job([compiled(ROOT / "bench/programs/futexes.c"), "10000000"])
    costs = interleave({"untraced": job, "mtrace": traced(job)}, rounds)
    target("futexes through syscall: wall time over untraced", ratio(costs["mtrace"], costs["untraced"]), 1.02, "x")
