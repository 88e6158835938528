"""features.py PORT: each request keeps an array and a dict, in remember."""

import http.server, sys, json, time, numpy as np

CACHE = []
AUDIT = {}


def features(n):
    return np.random.rand(n) * 2.0


def scratch(n):
    return float(np.ones(n).sum())


def remember(path):
    CACHE.append(features(2000))  # leak 1
    AUDIT[len(AUDIT)] = {"path": path, "t": time.time(), "tags": [str(i) + path for i in range(30)]}  # leak 2


class H(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        remember(self.path)
        b = json.dumps({"s": scratch(5000)}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(b)))
        self.end_headers()
        self.wfile.write(b)

    def log_message(self, *a):
        pass


http.server.ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), H).serve_forever()
