"""subscriber.py PORT: a client of redis or valkey that churns a cache, and has a subscriber that never reads."""

import socket, sys, time, os

port = int(sys.argv[1])


def cmd(*a):
    return b"*%d\r\n" % len(a) + b"".join(
        b"$%d\r\n%s\r\n" % (len(x), x) for x in (y if isinstance(y, bytes) else str(y).encode() for y in a)
    )


sub = socket.create_connection(("127.0.0.1", port))
sub.sendall(cmd("SUBSCRIBE", "ev"))
s = socket.create_connection(("127.0.0.1", port))
f = s.makefile("rb")
i = 0
while True:
    b = b""
    for k in range(20):
        i += 1
        b += cmd("SET", f"s:{i}", b"x" * (200 + i % 800), "EX", 5) + cmd("PUBLISH", "ev", b"y" * 900)
    s.sendall(b)
    for k in range(40):
        f.readline()
    time.sleep(0.02)
