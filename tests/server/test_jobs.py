"""The queue, and /v1/jobs."""

import base64
import io

import numpy as np
import pytest
from PIL import Image

from tests import clips
from tests.fakes import COLOURS, caption_of
from tests.server.service import GatedDescriber, serving, wait_until


def opened(data_url):
    return Image.open(io.BytesIO(base64.b64decode(data_url.partition(",")[2])))


def cues_of(service, job, **headers):
    return [data for name, data in service.events(job, **headers) if name == "cue"]


def test_a_job_ends_with_what_a_plain_request_gets(service, shots, uploads):
    job = service.start(shots, timeline=True)
    cues = cues_of(service, job)
    row = service.upload(shots, timeline=True).json()
    report = service.get(job).json()
    assert (report["state"], report["progress"], report["result"]) == ("done", 1, row)
    assert [{key: cue[key] for key in row["segments"][0]} for cue in cues] == row["segments"]
    assert [cue["blank"] for cue in cues] == [False, False, True, False]
    assert not any(cue["picture"] or cue["frames"] or cue["words"] for cue in cues)
    subtitles = service.get(f"{job}/captions", params={"format": "vtt"}).text
    assert subtitles == service.upload(shots, timeline=True, format="vtt").text
    assert cues_of(service, job, **{"Last-Event-ID": "3"}) == cues[3:]
    assert uploads() == []
    assert service.delete(job).status_code == 204
    assert service.get(job).status_code == 404


def test_an_explained_cue_has_its_own_pictures(service, shots):
    cues = cues_of(service, service.start(shots, timeline=True, explain=True))
    for cue, colour in zip(cues, ["red", "green", "black", "blue"], strict=True):
        assert cue["aspect"] == pytest.approx(64 / 48)
        for picture in [cue["picture"], *(frame["picture"] for frame in cue["frames"])]:
            mean = np.asarray(opened(picture)).mean(axis=(0, 1))
            assert mean == pytest.approx(COLOURS[colour], abs=15)
        if colour != "black":
            assert [word["text"] for word in cue["words"]] == caption_of(colour).split()
            assert all(cue["start"] <= frame["time"] < cue["end"] for frame in cue["frames"])
            assert len(cue["words"][0]["frames"]) == len(cue["frames"]) > 0


def test_a_merged_cue_has_the_frames_that_its_words_looked_at(service, tmp_path, monkeypatch):
    monkeypatch.setattr("cliptell.server.captioning._RECENT_CLIPS", 1)
    reddened = [frame // 3 + np.uint8([160, 0, 0]) for frame in clips.scene(1, 600)]
    video = clips.write_video(tmp_path / "long.mp4", reddened, rate=5)
    (cue,) = cues_of(service, service.start(video, timeline=True, explain=True))
    assert (cue["end"], cue["blank"]) == (120, False)
    assert 0 < cue["frames"][-1]["time"] < 12
    assert sum(cue["words"][0]["frames"]) == pytest.approx(1)


def test_pictures_stop_at_their_limits_and_cues_go_on(service, many_shots, monkeypatch):
    monkeypatch.setattr("cliptell.server.captioning._BYTES_WITH_FRAMES", 1)
    monkeypatch.setattr("cliptell.server.captioning._BYTES_WITH_STILLS", 1)
    first, *_, last = cues_of(service, service.start(many_shots, timeline=True, explain=True))
    assert first["picture"] and first["frames"][0]["picture"]
    assert last["words"] and not (last["picture"] or last["frames"][0]["picture"])


def test_a_failed_job_says_why(service, tmp_path):
    (tmp_path / "a.mp4").touch()
    job = service.start(tmp_path / "a.mp4")
    *_, (name, report) = service.events(job)
    assert (name, report["state"], report["result"]) == ("end", "failed", None)
    answer = service.get(f"{job}/captions")
    assert (answer.status_code, answer.json()) == (422, {"error": report["error"]})
    assert report["error"].startswith("a.mp4: ")


def test_cues_stream_before_the_end_and_cancelling_stops_the_work(many_shots, red, uploads):
    model = GatedDescriber()
    with serving(model, concurrency=1) as service:
        job = service.start(many_shots, timeline=True)
        model.permits.release()
        events = service.events(job)
        assert next(data for name, data in events if name == "cue")["text"] == caption_of("red")
        wait_until(lambda: model.calls == 2)
        report = service.get(job).json()
        assert report["state"] == "running" and 0 < report["progress"] < 1
        assert service.get(f"{job}/captions").status_code == 409

        assert service.delete(job).status_code == 204
        *_, (name, report) = events
        assert (name, report["state"]) == ("end", "cancelled")
        assert (service.held(), uploads()) == (0, [])
        model.open()
        assert service.upload(red).status_code == 200
        assert model.calls == 3  # The job's last shots never reached the model.


def test_a_full_queue_refuses_until_a_client_leaves(red, uploads):
    model = GatedDescriber()
    with serving(model, queue_size=2, concurrency=1) as service:
        first = service.start(red)
        connection, _ = service.begin_upload(red)
        with connection:
            wait_until(lambda: len(uploads()) == 2 and all(p.stat().st_size for p in uploads()))
            for route in ("/v1/captions", "/v1/jobs"):
                refused = service.upload(red, route)
                assert refused.status_code == 429
                assert int(refused.headers["retry-after"]) >= 1
            assert service.get("/health").status_code == 200
        wait_until(lambda: service.held() == 1)
        assert len(uploads()) == 1

        second = service.start(red)
        assert service.get(second).json()["state"] == "queued"
        model.open()
        assert len(cues_of(service, first) + cues_of(service, second)) == 2
        assert model.calls == 2


@pytest.mark.parametrize(
    ("limit", "statuses"),
    [
        ({"keep_jobs": 1}, [404, 200]),
        ({"keep_bytes": 1}, [404, 200]),
        ({"keep_seconds": 0}, [404] * 2),
    ],
)
def test_finished_jobs_are_not_kept_for_ever(red, limit, statuses):
    with serving(concurrency=1, **limit) as service:
        jobs = [service.start(red), service.start(red)]
        wait_until(lambda: service.held() == 0)
        assert [service.get(job).status_code for job in jobs] == statuses
