"""tracebacks.py OUTPUT: allocates at seeded points, and writes the interpreter's own traceback of each."""

import asyncio
import atexit
import ctypes
import os
import random
import sys
import threading

print("ready", flush=True)
sys.stdin.readline()
malloc = ctypes.CDLL(None).malloc  # the call gives up the GIL
malloc.argtypes, malloc.restype = [ctypes.c_size_t], ctypes.c_void_p
qsort = ctypes.CDLL(None).qsort
expected = []
dice = random.Random(18)


def probe(size=1_000_000, malloc=malloc, getframe=sys._getframe, expected=expected):
    frame, path, _ = getframe(), [], malloc(size)
    while frame := frame.f_back:
        path.append([frame.f_code.co_name, frame.f_code.co_filename, frame.f_lineno])
    expected.append(path)


def wander(depth):
    if not depth:
        return probe()
    return dice.choice(WAYS)(depth - 1)


def by_call(depth):
    wander(
        depth,
    )
    if dice.random() < 0.2:
        wander(depth)


def by_generator(depth):
    def numbers():
        yield 1
        wander(depth)
        yield 2

    def outer():
        yield from numbers()

    return list(outer()) if dice.random() < 0.5 else [number for number in outer()]


def by_coroutine(depth):
    async def inner():
        wander(depth)

    async def outer():
        await inner()

    try:
        outer().send(None)
    except StopIteration:
        pass


def by_key(depth):
    sorted([1], key=lambda _: wander(depth))


def by_callback(depth):
    compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(lambda a, b: wander(depth) and 0 or 0)
    qsort((ctypes.c_int * 2)(), 2, 4, compare)


def by_exec(depth):
    """The code dies at once, and the next is given its address."""
    number = dice.randrange(1000)
    source = "\n" * number + f"def größe_{number}():\n    wander({depth})\n" + "x = 1\n" * dice.randrange(300) + f"größe_{number}()"
    exec(compile(source, dice.choice(["made", "fait à", "作った", "🐍"]) + f"{number}.py", "exec"), scope := {"wander": wander})
    scope.clear()


class Thing:
    def __init__(self, depth):
        try:
            raise ValueError
        except ValueError:
            wander(depth)


class Late:
    def __init__(self):
        self.probe, self.save = probe, save

    def __del__(self):  # during shutdown
        self.probe()
        self.save()


def save(path=sys.argv[1], expected=expected, encode=ascii, os=(os.open, os.write, os.getpid)):
    os[1](os[0](f"{path}.{os[2]()}", 0o1101), encode(expected).encode())


async def task():
    await asyncio.sleep(0)
    wander(2)


WAYS = [by_call, by_generator, by_coroutine, by_key, by_callback, by_exec, Thing]
for _ in range(200):
    wander(dice.randrange(4))
asyncio.run(task())
threads = [threading.Thread(target=lambda: [wander(2) for _ in range(20)]) for _ in range(4)]
for thread in threads:
    thread.start()
for thread in threads:
    thread.join()
if child := os.fork():
    os.waitpid(child, 0)
wander(3)
atexit.register(probe)
late = Late()
