"""What a person does in the page, and sees there. Things are named by CSS selectors."""

import json
import time

import numpy as np

from tests.fakes import COLOURS
from tests.server.service import PATIENCE

MARKUP = '<img src=x onerror="document.title=1"> <b>&amp; {\\an8} --> é'
DESKTOP, PHONE = (1100, 760), (360, 640)

_VISIBLE = "(css) => [...document.querySelectorAll(css)].filter((node) => node.checkVisibility())"
_MIDDLE = f"""(css, index) => {{
    const node = ({_VISIBLE})(css).at(index);
    node?.scrollIntoView({{ block: "nearest", inline: "nearest" }});
    const box = node?.getBoundingClientRect();
    const point = box && [box.x + box.width / 2, box.y + box.height / 2];
    return point && !node.disabled && node.contains(document.elementFromPoint(...point)) && point;
}}"""
# Read in one step with the wait, since a video plays on. An undecoded picture is clear.
_PIXELS = """(css) => {
    const source = document.querySelector(css);
    if (!source || source.matches(".waiting") || source.seeking || source.readyState < 2) return;
    const canvas = new OffscreenCanvas(16, 12).getContext("2d");
    canvas.drawImage(source, 0, 0, 16, 12);
    const pixels = [...canvas.getImageData(0, 0, 16, 12).data];
    return pixels[3] && pixels;
}"""
_FORGET = """() => {
    if (location.protocol !== "http:") return;
    [localStorage, sessionStorage].forEach((storage) => storage.clear());
    indexedDB.deleteDatabase("cliptell");
}"""


def rows_in(results):
    return [json.loads(line) for line in results.read_text().splitlines()]


def captions_in(results):
    return [segment["text"] for row in rows_in(results) for segment in row["segments"]]


class Page:
    def __init__(self, tab):
        self.tab = tab
        self.run, self.type, self.reload = tab.run, tab.type, tab.reload
        self.resize = tab.resize

    def leave(self):
        """Make the tab as new, since a later service may get the same port. Returns its faults."""
        self.run(_FORGET)
        self.tab.goto("about:blank")
        faults, self.tab.faults[:] = self.tab.faults[:], []
        return faults

    def visit(self, service):
        self.tab.goto(service.url)
        self.counts("#loading", 0)
        return self

    def until(self, read, holds=bool):
        began = time.monotonic()
        while not holds(found := read()):
            waited = time.monotonic() - began
            assert waited < PATIENCE, f"it stayed at {found!r}: {self.texts('.notice')}"
            time.sleep(0.05 + waited / 2)
        return found

    def texts(self, css):
        """The text of each visible match, or what a box holds."""
        text = "node.matches('input, textarea') ? node.value : node.textContent"
        return self.run(f"(css) => ({_VISIBLE})(css).map((node) => {text})", css)

    def reads(self, css, *texts):
        self.until(lambda: self.texts(css), lambda found: found == list(texts))

    def shows(self, css, words):
        self.until(lambda: self.texts(css), lambda found: any(words in text for text in found))

    def counts(self, css, number):
        self.until(lambda: self.texts(css), lambda found: len(found) == number)

    def focuses(self, css):
        self.until(lambda: self.run("(css) => document.activeElement.matches(css)", css))

    def click(self, css, index=0, shift=False):
        self.tab.click(*self.until(lambda: self.run(_MIDDLE, css, index)), shift)

    def press(self, *keys):
        for key in keys:
            self.tab.press(key)

    def fill(self, css, text, then=None):
        self.counts(css, 1)
        self.run("(css) => { const n = document.querySelector(css); n.focus(); n.select() }", css)
        self.press("Backspace")
        self.type(text)
        if then:
            self.press(then)

    def pick(self, css, value):
        script = """(css, value) => Object.assign(document.querySelector(css), { value })
            .dispatchEvent(new Event("change", { bubbles: true }))"""
        self.counts(css, 1)
        self.run(script, css, value)

    def search(self, words):
        self.fill("#query", words, "Enter")
        self.focuses(".open")

    def open(self, index):
        """Click a card, and wait for its video."""
        self.click(".open", index)
        self.shows("#status", "moment")

    def correct(self, css, text):
        self.fill(css, text, "Enter")
        self.reads("#saved", "Saved")

    def choose(self, path):
        if path.is_dir() and self.tab.name == "firefox":  # Marionette can pick only files.
            self.tab.attach("#file", "\n".join(map(str, path.glob("[!.]*.mp4"))))
        else:
            self.tab.attach("#directory" if path.is_dir() else "#file", path)

    def drop(self, *paths):
        """Drag files or folders in from the desktop. Only Chromium can be made to."""
        session = self.tab.page.context.new_cdp_session(self.tab.page)
        data = {"items": [], "files": list(map(str, paths)), "dragOperationsMask": 1}
        for step in ("dragEnter", "dragOver", "drop"):
            session.send(
                "Input.dispatchDragEvent", {"type": step, "x": 200, "y": 300, "data": data}
            )

    def download(self, css):
        return self.tab.download(lambda: self.click(css))

    def export(self, format):
        self.pick("#format", format)
        return self.download("#start-export")

    def pause_news(self):
        """Keep the page from hearing of changes, as in the second before it next asks."""
        self.run("""() => {
            const real = window.fetch;
            window.fetch = (url, ...rest) =>
                url === "v1/status" ? new Promise(() => {}) : real(url, ...rest);
        }""")

    def colour(self, css="video"):
        pixels = self.until(lambda: self.run(_PIXELS, css))
        mean = np.reshape(pixels, (-1, 4))[:, :3].mean(axis=0)
        return min(COLOURS, key=lambda name: np.linalg.norm(mean - COLOURS[name]))

    def paints(self, colour):
        self.until(self.colour, colour.__eq__)

    def plays_until(self, position):
        self.colour()
        self.run("() => { document.querySelector('video').playbackRate = 4 }")
        self.counts("#play[aria-pressed=false]", 1)
        self.shows("#position", f"{position} /")
