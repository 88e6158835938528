"""Follows the paths of a report by holder with gc.get_referents, in the process that it is of."""

import gc
import inspect
import json
import sys
import threading
import types

UNSHOWN = (dict, tuple, type, types.CellType, types.FunctionType, types.CodeType, types.BuiltinFunctionType, types.GeneratorType,
           types.CoroutineType)
WIDEST = 20_000


def root_named(name):
    parts = name.split(".")
    length = max(n for n in range(1, len(parts)) if ".".join(parts[:n]) in sys.modules)
    found = sys.modules[".".join(parts[:length])]
    for part in parts[length:]:
        found = vars(found)[part]
    return found


def under(objects):
    """What they refer to, directly or through what a path does not show."""
    found = {id(each): each for each in gc.get_referents(*objects)}
    for _ in range(2):
        found.update((id(each), each) for each in gc.get_referents(*(each for each in found.values() if type(each) in UNSHOWN)))
    return found


def follow(objects, path):
    """Gives the number of steps that were confirmed, or None if one is false. It stops at a function, as code has no referents."""
    for count, step in enumerate(path):
        if all(inspect.isfunction(each) for each in objects):
            return count
        if step[0] == ".":
            referents = under(objects)
            values = (inspect.getattr_static(each, step[1:], None) for each in objects)
            values = [getattr(each, step[1:], None) if inspect.isdatadescriptor(value) else value for each, value in zip(objects, values)]
            if any(isinstance(each, threading.local) for each in objects):  # another thread has them
                values = [each.get(step[1:]) for each in referents.values() if type(each) is dict]
            objects = [value for value in values if id(value) in referents]
        elif step.isidentifier():
            is_named = count == 0 or path[count - 1][0] == "."
            candidates = [*objects, *under(objects).values()] if is_named else under(objects).values()
            objects = [each for each in candidates if type(each).__name__ == step][:WIDEST]
        else:
            return count
        if not objects:
            return None
    return len(path)


def check(file):
    with open(file) as report:
        rows = json.load(report)["holders"]
    paths = {(row["root"]["name"], *row["path"]) for row in rows if row["root"].get("language") and row["root"]["kind"] == "global"}
    counts = {path: follow([root_named(path[0])], path[1:]) for path in paths if path[0].startswith("__main__.")}
    return {"confirmed": sum(filter(None, counts.values())), "false": [path for path, count in counts.items() if count is None]}
