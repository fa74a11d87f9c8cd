"""SmolVLM2-256M as a user would otherwise run it, for `speed.py`. Each peer is a context manager
that gives a function from video files to captions.

To give llama.cpp its best:

- Build it on the machine, with `-DGGML_NATIVE=ON`. A portable build can be many times slower.
- Convert the model to Q8_0, and try each type of projector. With AVX-512 BF16, bf16 is quickest.
- It cuts even a 512-pixel picture into an overview and tiles. Let the `preprocess` of
  `mtmd_image_preprocessor_idefics3` return the overview alone, which at least halves its work.
"""

import base64
import contextlib
import io
import socket
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
from PIL import Image

from cliptell.config import PriorConfig
from cliptell.cpu import available_cores
from cliptell.video.clip import Sampling
from cliptell.video.reader import read_clip

PRIOR = PriorConfig()
MOST_TOKENS = 48


def frames_of(path, count):
    """From the middles of equal parts, as cliptell takes them."""
    return read_clip(path, Sampling(count, PRIOR.size)).frames


@contextlib.contextmanager
def llama_cpp(server, model, projector, parallel, frames, flags=()):
    """Each frame as one tile of one prompt, greedily and up to the first full stop."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    command = [server, "--model", model, "--mmproj", projector, "--port", port, *flags]
    command += [
        "--threads",
        available_cores(),
        "--parallel",
        parallel,
        "--ctx-size",
        512 * parallel,
    ]
    command += ["--cache-ram", 0, "--log-disable"]
    client = httpx2.Client(base_url=f"http://127.0.0.1:{port}", timeout=600, trust_env=False)

    def attached(frame):
        Image.fromarray(frame).save(picture := io.BytesIO(), "BMP")
        url = "data:image/bmp;base64," + base64.b64encode(picture.getvalue()).decode()
        return {"type": "image_url", "image_url": {"url": url}}

    def caption(path):
        content = [attached(frame) for frame in frames_of(path, frames)]
        content += [{"type": "text", "text": PRIOR.question}]
        request = {"messages": [{"role": "user", "content": content}], "stop": ["."]}
        request |= {"temperature": 0, "max_tokens": MOST_TOKENS}
        reply = client.post("/v1/chat/completions", json=request).raise_for_status().json()
        assert reply["usage"]["prompt_tokens"] < 64 + 70 * frames, "it cut a frame into tiles"
        return reply["choices"][0]["message"]["content"].strip() + "."

    def is_ready():
        with contextlib.suppress(httpx2.TransportError):
            return client.get("/health").is_success

    with subprocess.Popen(list(map(str, command))) as process, ThreadPoolExecutor(parallel) as pool:
        try:
            while not is_ready():
                assert process.poll() is None, "llama-server has stopped"
                time.sleep(0.1)
            yield lambda paths: list(pool.map(caption, paths))
        finally:
            process.terminate()


@contextlib.contextmanager
def in_transformers(dtype):
    """A frame a second, which is the model's published sampling, each as one tile."""
    import numpy as np
    import torch
    import transformers

    from cliptell.describers.prior import AFTER_IMAGE, BEFORE_IMAGE
    from cliptell.describers.vlm.smolvlm import as_video

    torch.set_num_threads(available_cores())
    name, revision = PRIOR.source
    tokenizer = transformers.AutoTokenizer.from_pretrained(name, revision=revision)
    model = transformers.AutoModelForImageTextToText.from_pretrained(
        name, revision=revision, dtype=getattr(torch, dtype)
    )

    @torch.inference_mode()
    def caption(path):
        clip = read_clip(path, Sampling(64, PRIOR.size, rate=1.0))
        tile = BEFORE_IMAGE + "<image>" * 64 + AFTER_IMAGE
        video = "".join(as_video([(time, tile) for time in clip.times], clip.end))
        question = "Describe this video in one short sentence."
        inputs = tokenizer(
            f"<|im_start|>User:{video}{question}<end_of_utterance>\nAssistant:", return_tensors="pt"
        )
        pixels = torch.from_numpy(np.moveaxis(clip.frames, 3, 1)[None] / np.float32(127.5) - 1)
        tokens = model.generate(
            **inputs,
            pixel_values=pixels.to(model.dtype),
            max_new_tokens=MOST_TOKENS,
            do_sample=False,
            use_cache=True,
            eos_token_id=tokenizer.convert_tokens_to_ids([".", "<end_of_utterance>"]),
        )
        return tokenizer.decode(tokens[0, inputs.input_ids.shape[1] :], skip_special_tokens=True)

    yield lambda paths: [caption(path).strip() for path in paths]
