"""Headless Firefox, driven through its own Marionette protocol: Debian 12 has no geckodriver."""

import json
import socket
import subprocess

from harness import TIMEOUT, until


class Firefox:
    def __init__(self, folder):
        profile = folder / "profile"
        profile.mkdir()
        (profile / "user.js").write_text('user_pref("marionette.port", 0);\nuser_pref("network.dns.disabled", true);\n')
        self.process = subprocess.Popen(["firefox-esr", "--headless", "--marionette", "--no-remote", "--profile", profile],
                                        env={"HOME": str(folder), "PATH": "/usr/bin:/bin"}, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        self.port_file = profile / "MarionetteActivePort"

    def __enter__(self):
        try:
            port = int(until(lambda: self.port_file.exists() and self.port_file.read_text()))
            self.stream = socket.create_connection(("127.0.0.1", port), TIMEOUT).makefile("rwb")
            self.receive()
            self.call("NewSession")
            self.call("SetWindowRect", width=1280, height=900)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def receive(self):
        length = b"".join(iter(lambda: self.stream.read(1) or b":", b":"))
        return json.loads(self.stream.read(int(length)))

    def call(self, command, **parameters):
        message = json.dumps([0, 1, f"WebDriver:{command}", parameters]).encode()
        self.stream.write(b"%d:%s" % (len(message), message))
        self.stream.flush()
        _, _, error, result = self.receive()
        assert not error, error
        return result

    def value(self, expression):
        return self.call("ExecuteScript", script=f"return {expression}", args=[])["value"]

    def text(self, selector):
        return self.value(f"document.querySelector({json.dumps(selector)}).textContent")

    def click(self, selector):
        self.call("ElementClick", id=next(iter(self.call("FindElement", using="css selector", value=selector)["value"].values())))
