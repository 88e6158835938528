"""Greenlets that are started deep in the C stack, and resumed from other depths, in three threads."""

import json
import random
import re
import threading

import greenlet

kept = []


def at_depth(depth, function):
    """Each level passes through C code of another kind."""
    def deeper(*_):
        at_depth(depth - 1, function)
        return ""

    if not depth:
        function()
    elif depth % 4 == 0:
        list(map(deeper, [0]))
    elif depth % 4 == 1:
        sorted([0], key=deeper)
    elif depth % 4 == 2:
        re.sub("a", deeper, "a")
    else:
        json.dumps(object(), default=deeper)


def work():
    while True:
        kept.append(bytearray(1999))
        greenlet.getcurrent().parent.switch()


def run(seed):
    chooser = random.Random(seed)
    pool = [greenlet.greenlet(work) for _ in range(40)]
    for each in pool + chooser.choices(pool, k=2960):
        at_depth(chooser.randrange(12), each.switch)
    threads_done.wait()


threads_done = threading.Barrier(4)
for number in range(3):
    threading.Thread(target=run, args=(number,)).start()
threads_done.wait()
print("ready", flush=True)
input()
