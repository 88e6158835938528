"""Keeps a thousand more Items in each of many ways at each line of input, and then counts all objects by type."""

import asyncio
import collections
import functools
import gc
import json
import sys
import threading
import weakref

COUNT = 1000
SECRET = "hunter" + str(2)


def items(name):
    """Each way has a class of its own."""
    kind = kinds[name]
    return [kind() for _ in range(COUNT)]


class Item:
    def __init__(self):
        self.payload = bytes(100)


class Plain:
    def __init__(self):
        self.other = None
        self.pending = []


class Slotted:
    __slots__ = ("other", "waiting")


class Registry:
    members = []

    @functools.lru_cache(maxsize=None)
    def total(self, item):
        return 0


def make_closure():
    unused, seen = 0, []

    def remember(more):
        seen.extend(more)
        return unused

    return remember


def with_default(more, history=[]):
    history.extend(more)


def generate():
    received = []
    while True:
        received.extend((yield))


async def wait_for_ever(item):
    await asyncio.sleep(1e6)


async def serve(item):
    await wait_for_ever(item)


def fail(item):
    raise ValueError


kinds = {name: type(name, (Item,), {}) for name in (
    "InDict", "InKey", "InSet", "InDeque", "InOrdered", "InTuple", "InAttribute", "InOwnDict", "InSlot", "InClass", "InCache",
    "InClosure", "InDefault", "InGenerator", "InLocal", "InOtherThread", "InThreadLocal", "InTask", "InTraceback", "InGarbage",
    "InChain")}
by_key, as_keys, members, queue, ordered, pairs = {}, {}, set(), collections.deque(), collections.OrderedDict(), []
plain, with_dict, slotted, registry = Plain(), Plain(), Slotted(), Registry()
vars(with_dict)
slotted.waiting = []
remember, generator, per_thread, errors, chain = make_closure(), generate(), threading.local(), [], None
weak = weakref.WeakSet()
next(generator)


def other_thread(work, done):
    collected = []
    per_thread.session = []
    while work.acquire():
        collected.extend(items("InOtherThread"))
        per_thread.session.extend(items("InThreadLocal"))
        done.release()


def keep_in_containers():
    global chain
    by_key.update({f"{SECRET}_{id(item)}": item for item in items("InDict")})
    weak.update(by_key.values())
    as_keys.update(dict.fromkeys(items("InKey")))
    members.update(items("InSet"))
    queue.extend(items("InDeque"))
    ordered.update({id(item): item for item in items("InOrdered")})
    pairs.extend((0, item) for item in items("InTuple"))
    plain.pending.extend(items("InAttribute"))
    with_dict.pending.extend(items("InOwnDict"))
    slotted.waiting.extend(items("InSlot"))
    Registry.members.extend(items("InClass"))
    for item in items("InChain"):
        item.older, chain = chain, item


def keep_in_functions():
    for item in items("InCache"):
        registry.total(item)
    remember(items("InClosure"))
    with_default(items("InDefault"))
    generator.send(items("InGenerator"))


def keep_error(item):
    try:
        fail(item)
    except ValueError as error:
        errors.append(error.with_traceback(error.__traceback__.tb_next))


def make_garbage():
    for item in items("InGarbage"):
        item.own = item


def write_counts():
    counts = collections.Counter(f"{type(each).__module__}.{type(each).__qualname__}" for each in gc.get_objects())
    with open("counts.json", "w") as out:
        json.dump(counts, out)


async def main():
    gc.disable()
    write_counts()  # which itself makes some objects the first time
    kept = []
    work, done = threading.Semaphore(0), threading.Semaphore(0)
    threading.Thread(target=other_thread, args=(work, done), daemon=True).start()
    while True:
        kept.extend(items("InLocal"))
        keep_in_containers()
        keep_in_functions()
        collections.deque(map(keep_error, items("InTraceback")), 0)
        collections.deque(map(asyncio.ensure_future, map(serve, items("InTask"))), 0)
        await asyncio.sleep(0)
        work.release()
        done.acquire()
        make_garbage()
        write_counts()
        print("ready", flush=True)
        if (line := sys.stdin.readline()).strip():
            import referents
            print(json.dumps(referents.check(line.strip())), flush=True)


asyncio.run(main())
