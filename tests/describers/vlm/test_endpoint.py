import base64
import io
import json
import logging
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from PIL import Image

from cliptell.describers.options import ModelOptions
from cliptell.describers.vlm import chat, load_vlm
from cliptell.errors import CliptellError, UsageError
from tests.describers.vlm.clips import make_clip

KEY = "test-key-0123456789"
STALL, DRIP, HANG_UP = "stall", "drip", "hang up"


def says(content, finish_reason="stop", **message):
    choice = {"message": {"content": content, **message}, "finish_reason": finish_reason}
    return 200, {"choices": [choice]}, {}


def fails(status, message="no", **headers):
    return status, {"error": {"message": message}}, headers


def busy(retry_after):
    return fails(429, **{"Retry-After": retry_after})


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append((self.path, self.headers, body))
        script = self.server.script
        step = script.pop(0) if len(script) > 1 else script[0]
        with suppress(ConnectionError):
            if step == STALL:
                self.server.done.wait()
            elif step == DRIP:
                self.reply(200, b"", {})
                while not self.server.done.wait(0.01):
                    self.wfile.write(b" ")
            elif step != HANG_UP:
                self.reply(*step)

    def reply(self, status, content, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content if isinstance(content, bytes) else json.dumps(content).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def waits(monkeypatch):
    monkeypatch.setattr(chat.time, "sleep", (seconds := []).append)
    return seconds


@pytest.fixture
def server(monkeypatch, waits):
    """Answers with each step of its `script` in turn, and then with the last for ever."""
    monkeypatch.setenv(chat.KEY_VARIABLE, KEY)
    monkeypatch.delenv(chat.TIMEOUT_VARIABLE, raising=False)
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as mock:
        mock.script, mock.requests, mock.done = [says("A dog.")], [], threading.Event()
        mock.url = f"http://127.0.0.1:{mock.server_port}"
        mock.options = ModelOptions("seer", endpoint=f"{mock.url}/v1")
        threading.Thread(target=mock.serve_forever, args=(0.01,), daemon=True).start()
        yield mock
        mock.done.set()
        mock.shutdown()


def describe(server, *script, **options):
    server.script[:] = script or server.script
    return load_vlm(replace(server.options, **options)).describe([make_clip()])[0]


def test_frames_go_as_images_with_the_prompt_and_the_key(server):
    said = describe(server, says(" A dog\nruns. "), prompt="Who is there?")
    assert (said.text, said.error) == ("A dog runs.", None)
    ((_, headers, body),) = server.requests
    assert (headers["Authorization"], body["model"]) == (f"Bearer {KEY}", "seer")
    *images, text = body["messages"][0]["content"]
    assert text["text"].endswith("0.5, 1.5 seconds. Who is there?")
    jpegs = [part["image_url"]["url"].removeprefix("data:image/jpeg;base64,") for part in images]
    colours = [Image.open(io.BytesIO(base64.b64decode(jpeg))).getpixel((9, 9)) for jpeg in jpegs]
    assert [colour.index(max(colour)) for colour in colours] == [0, 1]


@pytest.mark.parametrize(
    ("given", "path"),
    [
        ("", "/v1/chat/completions"),
        ("/api/v2/", "/api/v2/chat/completions"),
        ("/v1/chat/completions?version=1", "/v1/chat/completions?version=1"),
    ],
)
def test_the_url_may_be_given_in_any_usual_way(server, given, path):
    describe(server, endpoint=server.url + given)
    assert server.requests[0][0] == path


@pytest.mark.parametrize(
    ("trouble", "wait"),
    [
        (busy("7"), 7),
        (busy("Wed, 21 Oct 2015 07:28:00 GMT"), 0),
        (busy("soon"), 10),
        (busy("nan"), 10),
        (fails(429, **{"Retry-After-Ms": "1500", "Retry-After": "9"}), 2),
        ((429, [{"error": {"details": [{"retryDelay": "37.2s"}]}}], {}), 38),
        (fails(503), 1),
        (says(""), 1),
        (says(None), 1),
        ((200, {"choices": []}, {}), 1),
        ((200, b"<html>", {}), 1),
        (HANG_UP, 1),
    ],
)
def test_passing_trouble_is_waited_out(server, waits, trouble, wait):
    assert describe(server, trouble, says([{"type": "text", "text": "A dog."}])).text == "A dog."
    assert waits == [wait]


def test_retries_are_bounded_and_fail_one_clip_only(server, waits):
    server.script[:] = [*[says("")] * 4, says("A cat.")]
    first, second = load_vlm(server.options).describe([make_clip(), make_clip()])
    assert first.error.endswith("sent an empty reply (tried 4 times)")
    assert (second.text, waits) == ("A cat.", [1, 2, 4])


def test_a_quota_by_the_minute_is_waited_out_though_the_server_names_no_wait(server, waits):
    assert describe(server, *[fails(429)] * 3, says("A dog.")).text == "A dog."
    assert sum(waits) > 60


@pytest.mark.parametrize("slowness", [STALL, DRIP])
def test_a_slow_server_times_out(server, monkeypatch, slowness):
    monkeypatch.setenv(chat.TIMEOUT_VARIABLE, "0.25")
    assert "no answer within 0.25 s" in describe(server, slowness).error


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fails(400, "at most 1 image"), "answered 400 (at most 1 image)"),
        (says(None, refusal="I cannot."), "declined to answer (I cannot.)"),
        ((200, b" " * 2**21, {}), "over 1 MiB"),
    ],
    ids=["bad request", "refusal", "huge"],
)
def test_what_a_retry_cannot_mend_is_not_retried(server, step, message):
    assert message in describe(server, step).error
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (fails(401), "check the key in CLIPTELL_ENDPOINT_KEY"),
        (fails(404), "the model's name, seer"),
        (busy("3600"), "a wait of 3600 s"),
        (fails(307, Location="/elsewhere"), "redirects are not followed"),
    ],
)
def test_what_would_fail_every_clip_stops_the_run(server, waits, step, message):
    with pytest.raises(CliptellError, match=message):
        describe(server, step)
    assert (len(server.requests), waits) == (1, [])


def test_a_server_that_is_down(waits):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, and not listening
        options = ModelOptions("seer", endpoint=f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(CliptellError, match="cannot be reached"):
            load_vlm(options).describe([make_clip()])


def test_settings_that_a_model_refuses_are_dropped(server):
    refusals = fails(400, "Unsupported: 'max_tokens'"), fails(400, "'temperature' must be 1")
    assert describe(server, *refusals, says("A dog.")).text == "A dog."
    assert server.requests[-1][2].keys() == {"model", "messages"}


def test_the_cap_is_renamed_when_the_server_asks(server):
    words = "'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead."
    assert describe(server, fails(400, words), says("A dog.")).text == "A dog."
    request = server.requests[-1][2]
    assert (request.get("max_tokens"), request["max_completion_tokens"]) == (None, 256)


def test_reasoning_that_the_limit_cut_is_never_a_caption(server):
    musing = says("Okay, the user wants a caption. Let me look at the", "length")
    assert describe(server, musing, says("Let me look.</think>A dog.")).text == "A dog."
    assert [body["max_tokens"] for *_, body in server.requests] == [256, 8192]
    said = describe(server, musing)
    assert not said.text
    assert "spent its tokens" in said.error


@pytest.mark.parametrize("cut", [says("", "length"), says("A do", "length")])
def test_a_model_that_hides_its_thoughts_gets_room_for_them(server, cut):
    server.script[:] = [cut, says("A dog.")]
    assert [one.text for one in load_vlm(server.options).describe([make_clip()] * 2)] == [
        "A dog."
    ] * 2
    assert [body["max_tokens"] for *_, body in server.requests] == [256, 8192, 8192]


def test_a_wordy_model_keeps_the_usual_limit_and_loses_its_markup(server):
    essay = "## Summary\n\n" + "- A **dog** runs.\n" * 500
    cut = says(essay[: 12 + 18 * 40 + 8], "length")
    server.script[:] = [cut, says(essay), cut]
    said = load_vlm(server.options).describe([make_clip()] * 2)
    assert [one.text for one in said] == [" ".join(["A dog runs."] * 40)] * 2
    assert [body["max_tokens"] for *_, body in server.requests] == [256, 8192, 256]


def test_an_essay_after_reasoning_is_no_longer_than_any_other_answer(server):
    said = describe(server, says("", "length"), says("Hm.</think>" + "A dog runs. " * 500))
    assert said.text == " ".join(["A dog runs."] * 100)


def test_an_answer_cut_after_its_reasoning_keeps_its_whole_sentences(server):
    assert describe(server, says("Hm.</think>A dog runs. It is", "length")).text == "A dog runs."


@pytest.mark.parametrize(
    ("step", "words", "clips"),
    [
        (fails(500, "image input is not supported"), "image input is not supported", 3),
        ((429, {"error": {"message": "No quota", "code": "insufficient_quota"}}, {}), "quota", 1),
        ((400, [{"error": {"message": "API key not valid."}}], {}), "not valid.*check the key", 1),
        ((422, {"detail": [{"msg": "unknown field"}]}, {}), "unknown field", 3),
        (fails(400, "At most 1 image(s) may be provided in one request."), "--frames 1", 3),
        (fails(400, "This model supports up to 3 images"), "--frames 1", 3),
        (fails(400, "At most 0 image(s) may be provided in one prompt."), r"\.\); stopped", 3),
    ],
)
def test_a_failure_that_every_file_meets_stops_the_run_in_the_servers_words(
    server, step, words, clips
):
    server.script[:] = [step]
    describer = load_vlm(server.options)
    for _ in range(clips - 1):
        assert describer.describe([make_clip()])[0].error
    with pytest.raises(CliptellError, match=words):
        describer.describe([make_clip()])


def test_scattered_failures_and_refusals_do_not_stop_the_run(server):
    server.script[:] = [*[fails(400), fails(400), says("A dog.")] * 2, says(None, refusal="No.")]
    said = load_vlm(server.options).describe([make_clip()] * 10)
    assert [bool(one.text) for one in said] == [False, False, True] * 2 + [False] * 4


@pytest.mark.parametrize(("scheme", "words"), [("socks5", "socksio"), ("socks", "must be a URL")])
def test_a_proxy_that_cannot_be_used_costs_one_line(server, monkeypatch, scheme, words):
    monkeypatch.setattr(chat, "_is_loopback", lambda host: False)
    monkeypatch.setitem(sys.modules, "socksio", None)
    for name in ("no_proxy", "NO_PROXY", "all_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("ALL_PROXY", f"{scheme}://me:secret@127.0.0.1:{server.server_port}")
    with pytest.raises(CliptellError, match=words) as caught:
        describe(server)
    assert "secret" not in str(caught.value)


def test_the_key_is_never_shown_even_if_the_server_repeats_it(server, caplog):
    caplog.set_level(logging.DEBUG)
    said = describe(server, fails(500, f"bad {KEY}"), fails(400, f"{'x' * 190} {KEY}"))
    assert "[key]" in said.error
    assert "[key]" in caplog.text
    assert KEY[:8] not in said.error + caplog.text


def test_a_key_in_the_query_is_never_shown(server):
    said = describe(
        server, fails(400, "bad s3cret-s3cret"), endpoint=f"{server.url}?key=s3cret-s3cret"
    )
    assert "s3cret" not in said.error


def test_the_key_that_guards_cliptells_own_server_is_never_sent(server, monkeypatch):
    monkeypatch.delenv(chat.KEY_VARIABLE)
    monkeypatch.setenv("CLIPTELL_API_KEY", KEY)
    with pytest.raises(CliptellError, match="put its key in CLIPTELL_ENDPOINT_KEY"):
        describe(server, fails(401))
    ((path, headers, body),) = server.requests
    assert KEY not in f"{path} {headers} {body}"


def test_openais_key_is_for_openai_only(server, monkeypatch):
    monkeypatch.delenv(chat.KEY_VARIABLE)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    describe(server)
    assert "Authorization" not in server.requests[0][1]
    assert chat.api_key("api.openai.com") == KEY


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"endpoint": "nonsense"}, "must be a URL"),
        ({"endpoint": "http://me:secret@127.0.0.1"}, "not in its URL"),
        ({"model": "auto"}, "needs --model"),
        ({"beam": 3}, "no beam search"),
        ({"prompt": " "}, "prompt is empty"),
    ],
)
def test_wrong_usage(server, options, message):
    with pytest.raises(UsageError, match=message):
        load_vlm(replace(server.options, **options))


def test_the_fingerprint_follows_what_changes_captions(server):
    changes = [{}, {"threads": 3}, {"prompt": "Who?"}, {"frames": 2}, {"model": "other"}]
    prints = [load_vlm(replace(server.options, **change)).fingerprint for change in changes]
    assert prints[0] == prints[1]
    assert len(set(prints)) == 4


def test_an_endpoint_needs_no_torch(server):
    code = f"""
import sys
from cliptell.describers.options import ModelOptions
from cliptell.describers.vlm import load_vlm
load_vlm({server.options!r})
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)
