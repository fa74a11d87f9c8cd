import os
import struct
import wave
import zlib

import av
import numpy as np
import pytest

from cliptell.errors import InputError
from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip
from cliptell.video.shots import read_shots
from tests.clips import number_of, numbered, scene, solid, write_video

SMALL = Sampling(size=24)


def cause(path):
    with pytest.raises(InputError) as caught:
        read_clip(path, SMALL)
    assert caught.value.path == str(path)
    return caught.value.cause


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "empty"),
        (b"<!DOCTYPE html><p>Not found", "web page"),
        (b"Shopping list\n" * 500, "text file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\0\5\x16\7\0\2" + bytes(200), "macOS metadata"),
        (bytes(5000), "zeros"),
        (b"PK\3\4" + bytes(200), "archive"),
        (b"\0\0\0\x18ftypheic" + bytes(200), "image is damaged"),
        (b"\x1a\x45\xdf\xa3\1", "header is damaged"),
        (np.random.default_rng(0).bytes(5000), "any known format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_a_video_is_named(tmp_path, content, expected):
    (tmp_path / "a.mp4").write_bytes(content)
    assert expected in cause(tmp_path / "a.mp4")


def test_what_is_not_a_file_is_named(tmp_path):
    os.mkfifo(tmp_path / "pipe.mp4")
    assert "pipe" in cause(tmp_path / "pipe.mp4")
    assert "folder" in cause(tmp_path)
    assert "no such file" in cause(tmp_path / "absent.mp4")
    assert "cannot be read" in cause(tmp_path / ("x" * 300))


def test_sound_alone_is_named(tmp_path):
    with wave.open(str(tmp_path / "a.wav"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(16000))
    assert "only audio" in cause(tmp_path / "a.wav")


@pytest.mark.parametrize(
    "playlist",
    [
        "ffconcat version 1.0\nfile other.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:2,\nother.ts\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(tmp_path, monkeypatch, playlist):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "other.ts")
    (tmp_path / "a.mp4").write_text(playlist)
    assert "playlist" in cause(tmp_path / "a.mp4")


def test_frames_past_8k_are_refused(tmp_path):
    wide = write_video(tmp_path / "wide.mp4", solid("red", 1, size=(8208, 16)))
    assert "8208x16" in cause(wide)
    limit = write_video(tmp_path / "limit.mp4", solid("red", 1, size=(8192, 16)))
    assert read_clip(limit, SMALL).frames[..., 0].min() > 240


def test_a_huge_declared_size_is_refused_before_decoding(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">2I5B", 12_000, 12_000, 8, 2, 0, 0, 0)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT1234"))
    assert "12000x12000" in cause(tmp_path / "a.png")

    path = write_video(tmp_path / "a.avi", codec="mjpeg", pix_fmt="yuvj420p")
    data = path.read_bytes().replace(struct.pack(">2H", 64, 96), struct.pack(">2H", 15_000, 15_000))
    path.write_bytes(data.replace(struct.pack("<2I", 96, 64), struct.pack("<2I", 15_000, 15_000)))
    assert "8192 pixels" in cause(path)


def test_an_mp4_without_its_index_is_named(tmp_path):
    path = write_video(tmp_path / "a.mp4")
    path.write_bytes(path.read_bytes()[:2000])
    assert "index" in cause(path)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi", "a.flv"])
def test_a_truncated_file_gives_its_readable_part_and_a_warning(tmp_path, name):
    options = {"movflags": "frag_keyframe+empty_moov"} if name == "a.mp4" else None
    path = write_video(tmp_path / name, numbered(200), container_options=options)
    with av.open(path) as container:
        packet = list(container.demux(video=0))[110]
    path.write_bytes(path.read_bytes()[: packet.pos + packet.size // 2])
    clip = read_clip(path, SMALL)
    assert "truncated" in clip.warnings[0]
    assert clip.duration == pytest.approx(4.4, abs=0.2)
    assert [number_of(frame) for frame in clip.frames] == [round(25 * t) for t in clip.times]


def test_a_truncated_wmv_is_known_by_its_size(tmp_path):
    path = write_video(tmp_path / "a.wmv", scene(1, 200), codec="wmv2")
    assert read_clip(path, SMALL).warnings == ()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    assert "truncated" in read_clip(path, SMALL).warnings[0]


def blot(path, packets):
    """Overwrite some packets' content, and leave the container whole."""
    data = bytearray(path.read_bytes())
    with av.open(path) as container:
        for packet in list(container.demux(video=0))[:-1][packets]:
            data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(data)
    return path


@pytest.mark.parametrize("lost", [slice(0, 25), slice(25, 75), slice(75, 100)])
def test_damage_costs_only_the_damaged_frames(tmp_path, lost):
    path = write_video(tmp_path / "a.mp4", numbered(100), options={"sc_threshold": "0"})
    clip = read_clip(blot(path, lost), SMALL)
    shown = [number_of(frame) for frame in clip.frames]
    assert "damaged" in clip.warnings[0]
    assert shown == sorted(shown) == [round(25 * time) for time in clip.times]
    assert {int((n + 0.5) * 100 / 12) for n in range(12)} - set(range(100)[lost]) <= set(shown)

    shots = list(read_shots(path, SMALL))
    assert (shots[0].clip.start, shots[-1].clip.end) == (0, 4)
    assert "damaged" in shots[-1].clip.warnings[0]


def test_a_file_with_no_readable_frame_is_refused(tmp_path):
    path = blot(write_video(tmp_path / "a.mp4"), slice(None))
    assert "cannot be decoded" in cause(path)
    with pytest.raises(InputError, match="cannot be decoded"):
        list(read_shots(path, SMALL))


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.ts", "a.avi"])
def test_random_damage_gives_frames_or_one_clear_error(tmp_path, capfd, name):
    path = write_video(tmp_path / name, scene(1, 40))
    whole = np.frombuffer(path.read_bytes(), np.uint8)
    for seed in range(25):
        rng = np.random.default_rng(seed)
        data = whole.copy()
        data[rng.integers(len(data), size=12)] = rng.integers(256, size=12)
        path.write_bytes(data)
        try:
            clip = read_clip(path, SMALL)
            shots = list(read_shots(path, SMALL))
        except InputError:
            continue
        assert clip.frames.shape == (12, 24, 24, 3)
        assert 0 <= clip.times[0] <= clip.times[-1] < clip.duration == shots[-1].clip.end
    assert "Traceback" not in capfd.readouterr().err
