"""A Flask service for gunicorn. Every worker leaks in audit; _tiles only warms."""

import json, random, collections, os
import numpy as np
from flask import Flask, request

app = Flask(__name__)
MODEL = np.ones(2_000_000)  # preloaded, shared
_tiles = collections.OrderedDict()  # bounded; warms again in every new worker
_history = []  # BUG 1: every worker, slowly
_exports = {}  # BUG 2: only the worker that got /export


def blob(n):
    return bytearray(n)


def tile(k):
    if k not in _tiles:
        _tiles[k] = blob(50_000)
        if len(_tiles) > 150:
            _tiles.popitem(last=False)
    return _tiles[k]


def audit(rid):
    _history.append(blob(4000))


def progress(rid):
    for v in _exports.values():
        v.append(blob(30000))


@app.route("/q")
def q():
    rid = request.args["id"]
    t = tile(random.randrange(1000))
    audit(rid)
    progress(rid)
    return str(len(t))


@app.route("/export")
def export():
    _exports[request.args["id"]] = []
    return str(os.getpid())
