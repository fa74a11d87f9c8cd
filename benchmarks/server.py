"""The service under load on loopback, beside the command line on the same files.

Each side is timed from its first answer to its last, so that neither is charged for loading the
model. Memory is that of the service and its decoding processes together.
"""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
from memory import megabytes

CLIPTELL = [sys.executable, "-m", "cliptell"]
LEAST_THROUGHPUT = 0.85
MOST_GROWTH = 1.1


def make_uploads(source: Path, count: int, folder: Path) -> list[Path]:
    """Copies of different clips under numbered names, with every tenth file broken."""
    clips = sorted(source.glob("*.mp4"))
    if not clips:
        sys.exit(f"{source}: there are no .mp4 clips here; see --data")
    noise = random.Random(0)
    folder.mkdir()
    for number in range(count):
        content = clips[number % len(clips)].read_bytes()
        if is_bad(number):
            content = [b"", b"not a video\n", noise.randbytes(50_000), content[:24]][
                number // 10 % 4
            ]
        (folder / f"{number:05}.mp4").write_bytes(content)
    return sorted(folder.iterdir())


def is_bad(number: int) -> bool:
    return number % 10 == 5


def rate(moments: list[float]) -> float:
    """Captions a second, given when each arrived."""
    return (len(moments) - 1) / (max(moments) - min(moments))


def run_command_line(folder: Path, options: list[str]) -> tuple[dict[str, dict], float]:
    rows, moments = {}, []
    command = [*CLIPTELL, "caption", str(folder), "--format", "jsonl", *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for line in process.stdout:
            row = json.loads(line)
            row["file"] = Path(row["file"]).name
            rows[row["file"]] = row
            if not row["error"]:
                moments.append(time.perf_counter())
    if len(moments) < 2:
        sys.exit(f"too few captions came from: {' '.join(command)}")
    return rows, rate(moments)


def address_of(service: subprocess.Popen) -> str:
    said = ""
    for line in service.stderr:
        if found := re.search(r"http://127\.0\.0\.1:\d+", line):
            threading.Thread(
                target=sys.stderr.writelines, args=[service.stderr], daemon=True
            ).start()
            return found[0]
        said += line
    sys.exit(f"the service did not start:\n{said}")


def run_service(uploads: list[Path], clients: int, options: list[str], temporary: Path):
    """The answers (None where lost), their rate, memory along the way, and the files left."""
    temporary.mkdir()
    service = subprocess.Popen(
        [*CLIPTELL, "serve", "--host", "127.0.0.1", "--port", "0", *options],
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(temporary), "CLIPTELL_API_KEY": ""},
    )
    moments, memory = [], []

    def send(path: Path) -> httpx.Response | None:
        try:
            answer = client.post("/v1/captions", files={"file": (path.name, path.read_bytes())})
        except httpx.TransportError:
            return None
        if answer.status_code == 200:
            moments.append(time.perf_counter())
        memory.append(megabytes(service.pid))
        return answer

    try:
        with (
            httpx.Client(base_url=address_of(service), timeout=600, trust_env=False) as client,
            ThreadPoolExecutor(clients) as threads,
        ):
            answers = list(threads.map(send, uploads))
        return answers, rate(moments), memory, len(list(temporary.rglob("*")))
    finally:
        service.terminate()
        service.wait()


def is_right(answer: httpx.Response, row: dict) -> bool:
    if row["error"]:
        return answer.status_code == 422 and answer.json()["error"].startswith(row["file"])
    return answer.status_code == 200 and answer.json() == row


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--clips", default="msrvtt/train", help="a folder within --data")
    parser.add_argument("--uploads", type=int, default=200)
    parser.add_argument("--clients", type=int, default=16)
    parser.add_argument("--model", default="d2")
    parser.add_argument("--profile", default="fast")
    arguments = parser.parse_args()
    if arguments.uploads < 8:
        parser.error("--uploads must be at least 8")
    options = ["--model", arguments.model, "--profile", arguments.profile]

    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "uploads")
        uploads = make_uploads(arguments.data / arguments.clips, arguments.uploads, folder)
        rows, command_rate = run_command_line(folder, options)
        answers, service_rate, memory, left = run_service(
            uploads, arguments.clients, options, Path(scratch, "temporary")
        )

    pairs = [
        (a, rows[path.name]) for a, path in zip(answers, uploads, strict=True) if a is not None
    ]
    counts = {
        "5xx answers": sum(answer.status_code >= 500 for answer, _ in pairs),
        "Lost answers": len(uploads) - len(pairs),
        "Answers unlike the command line's row": sum(not is_right(*pair) for pair in pairs),
        "Files left behind": left,
    }
    quarter = len(memory) // 4
    early, late = max(memory[: 2 * quarter]), max(memory[-quarter:])
    share = service_rate / command_rate
    table = [(name, count, "0", count == 0) for name, count in counts.items()] + [
        (
            "Clips a second, service / command line",
            f"{service_rate:.2f} / {command_rate:.2f} = {share:.0%}",
            f"at least {LEAST_THROUGHPUT:.0%}",
            share >= LEAST_THROUGHPUT,
        ),
        (
            "Peak MB, last quarter / first half",
            f"{late:.0f} / {early:.0f} = {late / early:.0%}",
            f"at most {MOST_GROWTH:.0%}",
            late / early <= MOST_GROWTH,
        ),
    ]
    bad = sum(bool(row["error"]) for row in rows.values())
    print(f"{len(uploads)} uploads ({bad} bad), {arguments.clients} clients, {' '.join(options)}\n")
    print("| Measure | Result | Target | Verdict |\n|---|---|---|---|")
    for name, result, target, met in table:
        print(f"| {name} | {result} | {target} | {'met' if met else 'MISSED'} |")


if __name__ == "__main__":
    main()
