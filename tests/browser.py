"""Drives a headless Chromium through its debugging pipe, which needs no other package and no port."""

import json
import os
import shutil
import subprocess
from contextlib import contextmanager

CHROMIUM = os.name == "posix" and (shutil.which("chromium") or shutil.which("google-chrome"))


class Tab:
    def __init__(self, process):
        self.process, self.session, self.number, self.unread = process, {}, 0, b""
        target = self.send("Target.createTarget", url="about:blank")
        self.session = self.send("Target.attachToTarget", flatten=True, **target)

    def send(self, method, **params):
        self.number += 1
        message = {"id": self.number, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(message).encode() + b"\0")
        self.process.stdin.flush()
        while True:
            while b"\0" not in self.unread:
                self.unread += (more := self.process.stdout.read1())
                assert more, "Chromium has stopped"
            text, self.unread = self.unread.split(b"\0", 1)
            if (answer := json.loads(text)).get("id") == self.number:
                assert "result" in answer, answer
                return answer["result"]

    def value(self, script):
        answer = self.send("Runtime.evaluate", expression=script, awaitPromise=True, returnByValue=True)
        assert "exceptionDetails" not in answer, answer
        return answer["result"].get("value")

    def wait_for(self, condition):
        self.value(f"new Promise(done => setInterval(() => ({condition}) && done(), 10))")

    def open(self, path):
        self.send("Page.navigate", url=path.as_uri())
        self.wait_for("document.readyState === 'complete'")

    def show(self, width, media="screen", scheme="light"):
        self.send("Emulation.setDeviceMetricsOverride", width=width, height=800, deviceScaleFactor=1, mobile=False)
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        self.send("Emulation.setEmulatedMedia", media=media, features=features)


@contextmanager
def chromium(profile):
    options = ["--headless", "--no-sandbox", "--hide-scrollbars", "--disable-background-networking"]
    options += ["--remote-debugging-pipe", f"--user-data-dir={profile}"]
    # Chromium reads from the file descriptor 3, and writes to 4. It stops when they are closed.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", CHROMIUM, *options]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield Tab(process)
        finally:
            process.terminate()
