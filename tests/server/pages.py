"""What a person does in the page, and sees there."""

import numpy as np
import pytest

from tests.fakes import COLOURS

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = '<img src=x onerror="document.title=1"> <b>&amp; {\\an8} --> é'
PHONE = {"width": 360, "height": 640}

_PIXELS = """(source) => {
    const canvas = new OffscreenCanvas(16, 12).getContext("2d");
    canvas.drawImage(source, 0, 0, 16, 12);
    return [...canvas.getImageData(0, 0, 16, 12).data];
}"""


def visit(page, service):
    page.goto(service.url)
    expect(page.locator("#welcome:visible, #results:visible")).to_have_count(1)


def choose(page, video, name=None):
    file = {"name": name or video.name, "mimeType": "", "buffer": video.read_bytes()}
    page.set_input_files("#file", file)


def drop(page, *paths):
    """Drag files or folders in from the desktop."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for step in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": step, "x": 200, "y": 300, "data": data})


def download(page, button):
    with page.expect_download() as started:
        page.get_by_role("button", name=button, exact=True).click()
    return started.value.suggested_filename, started.value.path()


def colour_on_screen(page):
    """The colour of what the player shows, once it has got to where it was sent."""
    # Read in the same step as the wait, since the video plays on. An undecoded frame is clear.
    settled = f"""() => {{
        const video = document.querySelector("video");
        if (video.matches(".waiting") || video.seeking || video.readyState < 2) return false;
        const pixels = ({_PIXELS})(video);
        return pixels[3] && pixels;
    }}"""
    return _nearest_colour(page.wait_for_function(settled).json_value())


def colour_of(picture):
    return _nearest_colour(picture.evaluate(_PIXELS))


def _nearest_colour(pixels):
    mean = np.reshape(pixels, (-1, 4))[:, :3].mean(axis=0)
    return min(COLOURS, key=lambda name: np.linalg.norm(mean - COLOURS[name]))


def set_time(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.keyboard.press("Tab")
