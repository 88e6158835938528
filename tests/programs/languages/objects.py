"""Keeps objects of many sizes. With an argument it prints tracemalloc's bytes for each line."""

import json
import sys
import tracemalloc


class Point:
    __slots__ = ("x", "y")


def work():
    texts = [str(number) * 3 for number in range(50_000)]
    numbers = [number << 70 for number in range(50_000)]
    points = [Point() for _ in range(50_000)]
    large = [bytes(600 + number) for number in range(2000)]
    tables = [{"id": number, "name": None} for number in range(20_000)]
    passing = sum(len(str(number) * 9) for number in range(50_000))
    return texts, numbers, points, large, tables, passing


if sys.argv[1:]:
    tracemalloc.start()
    kept = work()
    sizes = tracemalloc.take_snapshot().statistics("lineno")
    print(json.dumps({size.traceback[0].lineno: size.size for size in sizes if size.traceback[0].filename == __file__}))
else:
    for _ in range(2):
        print("ready", flush=True)
        sys.stdin.readline()
        kept = work()
