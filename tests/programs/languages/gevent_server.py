"""A gevent server on loopback, with its own clients. Each request keeps 1,000 bytes."""

from gevent import monkey

monkey.patch_all()

import http.client  # noqa: E402
import json  # noqa: E402

import gevent  # noqa: E402
from gevent.pywsgi import WSGIServer  # noqa: E402

kept = []


def application(environment, start_response):
    kept.append(bytearray(999))
    gevent.sleep(0)
    start_response("200 OK", [])
    return [json.dumps(object(), default=lambda _: gevent.spawn(str, environment).get()).encode()]


def client():
    for _ in range(20):
        connection = http.client.HTTPConnection(*server.address)
        connection.request("GET", "/")
        assert connection.getresponse().read()
        connection.close()


server = WSGIServer(("127.0.0.1", 0), application, log=None)
server.start()
gevent.joinall([gevent.spawn(client) for _ in range(25)], raise_error=True)
print("ready", flush=True)
input()
