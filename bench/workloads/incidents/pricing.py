"""A pricing service, with PORT set. BUG=cache|lru|log picks what keeps the rows: _seen, the cache of Quote.total, or AlertHandler.pending."""

import functools, json, logging, os, random, collections
import numpy as np, pandas as pd
from flask import Flask, request, jsonify

BUG = os.environ.get("BUG", "")
app = Flask(__name__)
log = logging.getLogger("svc")
log.setLevel(logging.INFO)
log.propagate = False
logging.getLogger("werkzeug").setLevel(logging.ERROR)


class Row:
    def __init__(self, sku, price, tags):
        self.sku, self.price, self.tags = sku, price, tags


def make_rows(key, n):  # the shared helper
    return [Row(f"{key}-{i}", random.random() * 100, {"src": f"feed-{i}"}) for i in range(n)]


class AlertHandler(logging.Handler):
    def __init__(self):
        super().__init__()
        self.pending = []

    def emit(self, record):
        self.pending.append(record)  # BUG log: never drained
        if BUG != "log":
            del self.pending[:-20]


log.addHandler(AlertHandler())

_seen = {}  # BUG cache: keyed by request id
_catalog = collections.OrderedDict()  # bounded; warms


def load(key):
    return make_rows(key, 30)


def catalog(k):
    if k not in _catalog:
        _catalog[k] = load(k)
        if len(_catalog) > 300:
            _catalog.popitem(last=False)
    return _catalog[k]


class Quote:
    def __init__(self, rows):
        self.rows = rows

    @functools.lru_cache(maxsize=None if BUG == "lru" else 16)  # BUG lru: keeps every self
    def total(self):
        df = pd.DataFrame({"p": np.array([r.price for r in self.rows])})
        return float(df.p.sum())


@app.route("/quote")
def quote():
    rid = request.args["id"]
    base = catalog(random.randrange(2000))
    rows = load(rid)
    total = Quote(rows).total()
    _seen[rid if BUG == "cache" else int(rid) % 16] = rows
    log.info("quoted %s: %s", rid, rows)
    return jsonify(total=total, n=len(base))


if __name__ == "__main__":
    app.run("127.0.0.1", int(os.environ["PORT"]), threaded=True)
