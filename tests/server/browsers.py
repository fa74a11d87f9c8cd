"""Chromium and Firefox behind one small interface, so that each test of the page runs in both.

Playwright drives only its own build of Firefox, so the system's is driven through Marionette.
"""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager, suppress
from itertools import count, repeat, takewhile

import pytest

from tests.server.service import PATIENCE, wait_until

_CHROMIUM_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Fewer processes, and none for a toolbar that nobody sees.
    "--in-process-gpu",
    "--process-per-site",
    "--disable-site-isolation-trials",
    "--enable-features=NetworkServiceInProcess2",
]
_FIREFOX_PREFERENCES = {
    "marionette.port": 0,
    "browser.download.folderList": 2,
    "browser.download.alwaysOpenPanel": False,
    "browser.sessionhistory.max_total_viewers": 0,
    # One process for all tabs, which paints a small picture ten times a second.
    "dom.ipc.processPrelaunch.enabled": False,
    "dom.ipc.processCount": 1,
    "fission.autostart": False,
    "layout.frame_rate": 10,
    "ui.prefersReducedMotion": 1,
    "media.autoplay.default": 0,
    # It reaches nothing but the tests' services, which have no names.
    "network.dns.disabled": True,
    "network.proxy.type": 0,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
    "app.normandy.enabled": False,
    "app.update.disabledForTesting": True,
    "browser.region.network.url": "",
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "datareporting.usage.uploadEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "toolkit.telemetry.enabled": False,
}
_WEBDRIVER_KEYS = {
    "Backspace": "\ue003",
    "Tab": "\ue004",
    "Enter": "\ue006",
    "\n": "\ue006",
    "Shift": "\ue008",
    "Escape": "\ue00c",
    "PageDown": "\ue00f",
    "ArrowDown": "\ue015",
}


def _program(*names):
    if program := next(filter(None, map(shutil.which, names)), None):
        return program
    return pytest.skip(f"none of {', '.join(names)} is on PATH")


@contextmanager
def chromium(folder):
    """Yields a function that opens a tab."""
    playwright = pytest.importorskip("playwright.sync_api")
    program = _program("chromium-headless-shell", "chromium", "chromium-browser")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=program, args=_CHROMIUM_FLAGS) as browser,
        browser.new_context(reduced_motion="reduce") as context,
    ):
        context.set_default_timeout(1000 * PATIENCE)
        context.on("dialog", lambda dialog: dialog.accept())
        yield lambda: _ChromiumTab(context.new_page())


class _ChromiumTab:
    name = "chromium"

    def __init__(self, page):
        self.page = page
        self.goto, self.reload, self.type = page.goto, page.reload, page.keyboard.type
        self.faults = faults = []
        own = ("http://127.0.0.1:", "blob:", "data:")
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda log: "Content Security" in log.text and faults.append(log))
        page.on("request", lambda sent: sent.url.startswith(own) or faults.append(sent))

    def run(self, function, *arguments):
        return self.page.evaluate(f"(all) => ({function})(...all)", list(arguments))

    def resize(self, width, height):
        self.page.set_viewport_size({"width": width, "height": height})

    def click(self, x, y, shift):
        if shift:
            self.page.keyboard.down("Shift")
        self.page.mouse.click(x, y)
        if shift:
            self.page.keyboard.up("Shift")

    def press(self, key):
        self.page.keyboard.press(key)

    def attach(self, selector, path):
        self.page.set_input_files(selector, path)

    def download(self, start):
        with self.page.expect_download() as started:
            start()
        path = started.value.path()
        return path.rename(path.with_name(started.value.suggested_filename))


@contextmanager
def firefox(folder):
    """As `chromium`."""
    program = _program("firefox-esr", "firefox")
    (downloads := folder / "downloads").mkdir()
    preferences = _FIREFOX_PREFERENCES | {"browser.download.dir": str(downloads)}
    lines = (f"user_pref({json.dumps(k)}, {json.dumps(v)});\n" for k, v in preferences.items())
    (folder / "user.js").write_text("".join(lines))
    port, numbers = folder / "MarionetteActivePort", count()

    def send(command, **parameters):
        request = json.dumps([0, next(numbers), f"WebDriver:{command}", parameters]).encode()
        connection.sendall(b"%d:%s" % (len(request), request))
        _, _, error, answer = receive()
        assert error is None, error["message"]
        return answer

    def receive():
        length = b"".join(takewhile(bytes.isdigit, map(answers.read, repeat(1))))
        return json.loads(answers.read(int(length)))

    with subprocess.Popen(
        [program, "--headless", "--marionette", "--no-remote", "--profile", folder],
        env=os.environ | {"HOME": str(folder), "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1"},
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            wait_until(lambda: port.exists() and port.read_text())
            with socket.create_connection(
                ("127.0.0.1", int(port.read_text())), PATIENCE
            ) as connection:
                answers = connection.makefile("rb")
                receive()
                send("NewSession", unhandledPromptBehavior="accept")
                yield lambda: _FirefoxTab(send, downloads)
        finally:
            process.terminate()
            with suppress(subprocess.TimeoutExpired):
                process.wait(10)
            process.kill()


class _FirefoxTab:
    name = "firefox"
    _current = None

    def __init__(self, send, downloads):
        self._command, self._downloads, self.faults = send, downloads, []
        self._handle = send("NewWindow", type="tab")["handle"]

    def _send(self, command, **parameters):
        if _FirefoxTab._current is not self:
            self._command("SwitchToWindow", handle=self._handle)
            _FirefoxTab._current = self
        return self._command(command, **parameters)

    def goto(self, url):
        self._send("Navigate", url=url)

    def reload(self):
        self._send("Refresh")

    def run(self, function, *arguments):
        script = f"return ({function})(...arguments)"
        return self._send("ExecuteScript", script=script, args=arguments, sandbox=None)["value"]

    def resize(self, width, height):
        self._send("SetWindowRect", width=width, height=height + 86)  # Its toolbars.

    def _act(self, kind, *actions):
        self._send("PerformActions", actions=[{"type": kind, "id": kind, "actions": actions}])

    def click(self, x, y, shift):
        if shift:
            self._act("key", {"type": "keyDown", "value": _WEBDRIVER_KEYS["Shift"]})
        press = ({"type": step, "button": 0} for step in ("pointerDown", "pointerUp"))
        self._act("pointer", {"type": "pointerMove", "x": round(x), "y": round(y)}, *press)
        if shift:
            self._send("ReleaseActions")

    def type(self, keys):
        values = [_WEBDRIVER_KEYS.get(key, key) for key in keys]
        self._act("key", *({"type": t, "value": v} for v in values for t in ("keyDown", "keyUp")))

    def press(self, key):
        self.type([key])

    def attach(self, selector, path):
        (element,) = self._send("FindElement", using="css selector", value=selector)[
            "value"
        ].values()
        self._send("ElementSendKeys", id=element, text=str(path))

    def download(self, start):
        for old in self._downloads.iterdir():
            old.unlink()
        start()

        def finished():
            files = list(self._downloads.iterdir())
            return len(files) == 1 and files[0].suffix != ".part" and files[0].stat().st_size

        wait_until(finished)
        return next(self._downloads.iterdir())
