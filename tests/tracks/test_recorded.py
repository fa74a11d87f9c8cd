import os

import av
import numpy as np
import pillow_heif
import pytest
from PIL import ExifTags, Image

from cliptell.errors import InputError
from cliptell.results import Span
from cliptell.tracks import TRACKS, TrackOptions, load
from cliptell.tracks.recorded import read_recorded

NOON = "2019-07-14T12:00:00"
CREATED, COPIED = {"creation_time": f"{NOON}Z"}, {"creation_time": "2024-01-02T03:04:05Z"}


def write(path, tags, codec="mpeg4", size=(32, 32), handler=None):
    options = {"movflags": "use_metadata_tags"} if any("." in key for key in tags) else {}
    with av.open(path, "w", options=options) as output:
        output.metadata.update(tags)
        stream = output.add_stream(codec, 25, width=size[0], height=size[1])
        if handler:
            stream.metadata["handler_name"] = handler
        for _ in range(5):
            pixels = np.zeros((size[1], size[0], 3), np.uint8)
            output.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        output.mux(stream.encode())
    return path


def recorded(path):
    return next((span.text for span in read_recorded(str(path))), None)


@pytest.mark.parametrize(
    ("name", "tags", "text"),
    [
        ("a.mp4", CREATED, f"{NOON}+00:00"),
        ("a.mkv", CREATED, f"{NOON}+00:00"),
        ("a.mov", COPIED | {"com.apple.quicktime.creationdate": f"{NOON}+0200"}, f"{NOON}+02:00"),
        (
            "a.mp4",
            {"creation_time": "2019-07-14T19:00:00Z", "com.samsung.android.utc_offset": "-0700"},
            f"{NOON}-07:00",
        ),
        ("a.mp4", COPIED | {"date": f"{NOON}+05:30"}, f"{NOON}+05:30"),
        ("a.mkv", COPIED | {"DATE_RECORDED": "1987-12-24"}, "1987-12-24"),
        ("a.avi", {"date": "2019-07-14 12:00:00"}, NOON),
        ("a.mp4", {}, None),
        ("a.mp4", {"date": "1999"}, None),
        ("a.mp4", {"date": "2019-13-45"}, None),
        ("a.mp4", {"date": "20190714", "comment": "https://example.com/watch"}, None),
        ("a.mkv", {"creation_time": "1970-01-01T00:00:07Z"}, None),
        ("a.mkv", {"creation_time": "2199-01-01T00:00:00Z"}, None),
    ],
)
def test_the_time_is_the_cameras_with_its_zone(tmp_path, name, tags, text):
    path = write(tmp_path / name, tags)
    os.utime(path, (1e9, 1e9))
    assert recorded(path) == text


def test_the_time_at_which_a_copy_was_written_is_not_taken(tmp_path):
    handler = "ISO Media file produced by Google Inc."
    assert recorded(write(tmp_path / "a.mp4", COPIED, handler=handler)) is None


def test_camcorders_keep_the_time_in_their_frames(tmp_path):
    assert recorded(write(tmp_path / "a.dv", CREATED, "dvvideo", (720, 576))) == NOON

    message = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM\2"
    message += bytes.fromhex("18 04 2019 07 19 14 12 00 00")
    with (
        av.open(write(tmp_path / "plain.ts", {}, "libx264")) as plain,
        av.open(tmp_path / "a.mts", "w", "mpegts") as output,
    ):
        stream = output.add_stream_from_template(plain.streams[0])
        for old in filter(lambda packet: packet.size, plain.demux()):
            new = av.Packet(b"\0\0\1\6\5" + bytes([len(message)]) + message + b"\x80" + bytes(old))
            new.pts, new.dts, new.time_base, new.stream = old.pts, old.dts, old.time_base, stream
            output.mux(new)
    assert recorded(tmp_path / "a.mts") == f"{NOON}+02:00"


def test_sony_and_broadcast_files(tmp_path):
    path = write(tmp_path / "a.mp4", COPIED)
    xml = f'<CreationDate value="{NOON}+09:00"/>'.encode()
    path.write_bytes(path.read_bytes() + (len(xml) + 8).to_bytes(4) + b"free" + xml)
    assert recorded(path) == f"{NOON}+09:00"
    assert recorded(write(tmp_path / "a.mxf", CREATED, "mpeg2video")) == f"{NOON}+00:00"


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.webp", "a.tif", "a.heic"])
def test_a_photo_gives_when_it_was_taken_and_not_when_it_was_edited(tmp_path, name):
    def save(exif):
        image = Image.new("RGB", (16, 16))
        image = pillow_heif.from_pillow(image) if name == "a.heic" else image
        image.save(tmp_path / name, exif=exif.tobytes())
        return tmp_path / name

    exif = Image.Exif()
    exif[ExifTags.Base.DateTime] = "2024:01:02 03:04:05"
    assert recorded(save(exif)) is None
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = "2019:07:14 12:00:00"
    assert recorded(save(exif)) == NOON
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.OffsetTimeOriginal] = "+02:00"
    assert recorded(save(exif)) == f"{NOON}+02:00"


def test_the_track_covers_the_video_and_holds_no_place(tmp_path):
    path = write(tmp_path / "a.mp4", CREATED | {"location": "+48.8577+002.2950/"})
    reader = load(TRACKS["recorded"].reader)(TrackOptions())
    assert reader.read(str(path), ()) == [Span(0, 0.2, f"{NOON}+00:00")]
    with pytest.raises(InputError, match=r"gone\.mp4: no such file"):
        reader.read(str(tmp_path / "gone.mp4"), ())
    reader.close()
