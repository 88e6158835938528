"""How fast other tools' files are read."""

import random
from pathlib import Path

from measure import MB, MTRACER, SCRATCH, Job, interleave, measure, median, ratio, target

TREES = 50


def write_tree(lines: list[str], chance: random.Random, level: int, leaves: int) -> None:
    shares = [] if leaves == 1 and level > 12 else [leaves] if leaves == 1 or chance.random() < 0.4 else [leaves - leaves // 2, leaves // 2]
    place = chance.randrange(20000)
    label = f"0x{0x400000 + place * 16:X}: app::Part{place % 700}<std::string>::method{place}(int) (part{place % 700}.cc:{place % 900})"
    lines.append(f"{' ' * level}n{len(shares)}: {leaves * 4096} {label if level else '(heap allocation functions) malloc/new/new[], --alloc-fns, etc.'}\n")
    for share in shares:
        write_tree(lines, chance, level + 1, share)


def massif_file(megabytes: int) -> Path:
    """A file of about that size, in TREES snapshots."""
    SCRATCH.mkdir(parents=True, exist_ok=True)
    path, leaves = SCRATCH / f"{megabytes}.massif", int(megabytes * MB / TREES / 262)
    with path.open("w") as file:
        file.write("desc: --threshold=0\ncmd: ./app\ntime_unit: i\n")
        for number in range(TREES):
            lines = [f"#-----------\nsnapshot={number}\n#-----------\ntime={number}\nmem_heap_B={leaves * 4096}\n"
                     "mem_heap_extra_B=0\nmem_stacks_B=0\nheap_tree=detailed\n"]
            write_tree(lines, random.Random(number), 0, leaves)
            file.writelines(lines)
    return path


def run_readers(rounds: int, _peers: bool) -> None:
    small, large = massif_file(10), massif_file(100)
    jobs = {"small": Job([MTRACER, "print", str(small)]), "large": Job([MTRACER, "print", str(large)])}
    costs = interleave(jobs | {"ms_print": Job(["ms_print", str(large)])}, rounds)
    memory = {name: sum(measure(job, watch=True).peaks.values()) for name, job in jobs.items()}
    print(f"{large.stat().st_size / MB:.0f} MB in {TREES} trees: {median(costs['large']):.2f} s and {memory['large'] / MB:.0f} MB;"
          f" ms_print takes {median(costs['ms_print']):.1f} s")
    target("speed over ms_print's", ratio(costs["ms_print"], costs["large"]), 20, "x", at_least=True)
    target("time for ten times the input", ratio(costs["large"], costs["small"]), 12, "x")
    target("memory for ten times the input", memory["large"] / memory["small"], 12, "x")
    small.unlink()
    large.unlink()
