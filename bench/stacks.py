"""Programs with very many stacks or threads."""

from measure import MB, OUTPUT, WORKLOADS, Job, compiled, measure, target, traced, under_heaptrack
from overhead import PROGRAMS, compare


def traced_megabytes(job: Job, name: str | None = None) -> float:
    """The peak of the process of that name, or of all together."""
    peaks = measure(traced(job), watch=True).peaks
    return (peaks[name] if name else sum(peaks.values())) / MB


def run_stacks(rounds: int, _peers: bool) -> None:
    bst, crowd = compiled(WORKLOADS / "bst.c"), compiled(WORKLOADS / "crowd.c")
    jobs = {"bst 5": Job([bst, "5"]), "jq nested": Job(["jq", "-n", "-f", f"{WORKLOADS}/nested.jq"])}
    ratios = compare(jobs, {"mtrace": traced, "heaptrack": under_heaptrack}, rounds)
    for name in jobs:
        target(f"{name}: added time over heaptrack's", (ratios[name, "mtrace", "wall"] - 1) / (ratios[name, "heaptrack", "wall"] - 1), 0.5)
    target("bst 5: the collector's memory", traced_megabytes(jobs["bst 5"], "mtrace-collecto"), 100, " MB")
    target("crowd 1000 4096: program and collector", traced_megabytes(Job([crowd, "1000", "4096"])), 400, " MB")
    plain = sum(measure(PROGRAMS["clang"], watch=True).peaks.values()) / MB
    target("clang: added memory", traced_megabytes(PROGRAMS["clang"]) - plain, 75, " MB")
    print("clang's files: " + ", ".join(f"{path.name} {path.stat().st_size / MB:.2f} MB" for path in sorted(OUTPUT.glob("mtrace.*/*.*"))))
    for count in ("40", "400"):
        target(f"bst {count}: program and collector", traced_megabytes(Job([bst, count])), 400, " MB")
