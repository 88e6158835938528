"""One guest for all the tests, with the tarball in /opt/mtrace and a small service in /srv/app."""

import base64
import json
import os
import socket
import subprocess
from pathlib import Path

import pytest
from harness import PLAIN_BUILD, PROGRAMS, sh, until

SET_UP = """
tar xf /dev/vdb -C /
sysctl -w kernel.yama.ptrace_scope=1
useradd app; useradd other
printf '[containers]\\nnetns = "none"\\n[engine]\\nevents_logger = "none"\\n' >/etc/containers/containers.conf
mkdir -p /srv/image/bin
for program in /srv/app /bin/sh /bin/true /bin/sleep; do
    cp $program /srv/image/bin
    ldd $program | grep -o '/[^ ]*' | xargs cp --parents -L -t /srv/image
done
ldd /opt/mtrace/lib/libmtrace.so | grep -o '/[^ ]*' | xargs cp --parents -L -t /srv/image
tar c -C /srv/image . | podman import -q -c 'CMD ["/bin/app", "daemonises", "not"]' -c 'ENV PATH=/bin' - image
"""


class Guest:
    def __init__(self, connection):
        self.port = connection.makefile("rwb")
        assert self.port.readline().strip() == b"ready"

    def __call__(self, script, status=0):
        self.port.write(base64.b64encode(script.encode()) + b"\n")
        self.port.flush()
        code, _, encoded = self.port.readline().partition(b" ")
        output = base64.b64decode(encoded).decode(errors="replace")
        assert int(code) == status, f"{script}\n{output}"
        return output

    def json(self, command):
        return json.loads(self(f"mtracer {command} --json 2>/dev/null"))

    def until(self, condition):
        self(f"for try in $(seq 300); do {condition} && exit; sleep 0.2; done; exit 1")


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    folder, disks = tmp_path_factory.mktemp("guest"), Path(os.environ["GUEST_DIR"])
    for name in ("opt/mtrace", "srv"):
        (folder / name).mkdir(parents=True)
    sh("tar", "xf", next(PLAIN_BUILD.glob("mtrace-*.tar.gz")), "--strip-components=1", "-C", folder / "opt/mtrace")
    for source, name in (("portable.c", "app"), ("resident.c", "resident")):
        sh("gcc", "-O2", "-g", "-D_GNU_SOURCE", "-fno-builtin", "-fno-ipa-icf", "-fno-optimize-sibling-calls", PROGRAMS / source, "-o", folder / "srv" / name)
    sh("tar", "cf", "files.tar", "opt/mtrace", "srv/app", "srv/resident", cwd=folder)
    with subprocess.Popen([
        "qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-smp", "2", "-m", "1500", "-nic", "none", "-display", "none", "-monitor", "none",
        "-kernel", disks / "kernel", "-initrd", disks / "initrd", "-append", "root=/dev/vda rw console=ttyS0 quiet mitigations=off",
        "-drive", f"file={disks}/disk,if=virtio,format=raw,snapshot=on", "-drive", "file=files.tar,if=virtio,format=raw",
        "-serial", "file:console", "-serial", "unix:port,server=on,wait=on",
    ], cwd=folder, stderr=subprocess.DEVNULL) as machine, socket.socket(socket.AF_UNIX) as connection:
        try:
            until(lambda: not connection.connect_ex(str(folder / "port")))
            connection.settimeout(300)
            guest = Guest(connection)
            guest(SET_UP)
            yield guest
        finally:
            machine.kill()
