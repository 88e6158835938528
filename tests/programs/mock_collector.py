"""Poses as its own collector: mock_collector.py VERSION PATH ANSWER.

It names PATH as its directory or its snapshot. ANSWER is what it hands over as a live view: a .snap
file, "sparse", "fifo", or "nothing", after which it never answers."""

import os
import socket
import struct
import sys

version, path, answer = int(sys.argv[1]), sys.argv[2], sys.argv[3]
STATUS, LIVE_VIEW, PRESENT = 0, 7, 10
pid = os.getpid()


def live_view():
    if answer == "fifo":
        return os.pipe()[0]
    fd = os.memfd_create("mock")
    if answer == "sparse":
        os.ftruncate(fd, 32 << 40)
    else:
        os.write(fd, open(answer, "rb").read())
    return fd


listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
listener.bind(f"\0mtrace/{os.stat('/proc/self/ns/pid').st_ino}/{pid}/{pid}")
listener.listen()
print("ready", flush=True)
connections = []
while True:
    connections.append(listener.accept()[0])
    operation = struct.unpack_from("II", connections[-1].recv(4096) or bytes(8))[1]
    text = "" if operation in (LIVE_VIEW, PRESENT) else path
    reply = struct.pack("IIiiiiIiq4096s1024sqqQ", version, 0, pid, pid, pid, 0, 0, 0, 0, text.encode(), b"mock", 0, 0, 0)
    if operation == STATUS or answer != "nothing":
        socket.send_fds(connections[-1], [reply], [live_view()] if operation in (LIVE_VIEW, PRESENT) else [])
