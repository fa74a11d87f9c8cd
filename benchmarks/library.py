"""How long a person waits for the running service, on an archive that large_archive.py wrote.

Every search is for other words, so none is answered from a cache. The benchmark corrects a few
captions and puts their words back, which leaves them marked as reviewed.
"""

import argparse
import re
import statistics
import subprocess
import sys
import time
from itertools import product
from pathlib import Path

import httpx

WHO = ("a dog", "two children", "an old man", "a red car", "a crowd")
WHERE = ("in the snow", "on a stage", "at the beach", "in a kitchen")
PAGE = 60
CORRECTIONS = 5


def measure(service: httpx.Client) -> dict[str, list[float]]:
    seconds: dict[str, list[float]] = {}

    def timed(name: str, method: str, path: str, **options):
        began = time.perf_counter()
        answer = service.request(method, path, **options).raise_for_status().json()
        seconds.setdefault(name, []).append(time.perf_counter() - began)
        return answer

    timed("first search", "GET", "/v1/search", params={"q": "a boat"})
    for words in product(WHO, WHERE):
        timed("search", "GET", "/v1/search", params={"q": " ".join(words)})
    for number in range(10):
        page = {"top": PAGE, "offset": number * PAGE}
        timed("page of the grid", "GET", "/v1/moments", params=page)
        found = timed("page of a review", "GET", "/v1/moments", params=page | {"order": "doubtful"})
    print(f"{found['total']:,} moments")

    for number, hit in enumerate(found["moments"][:CORRECTIONS]):
        path, word = f"/v1/moments/{hit['id']}", f"zorblax{'abcdefgh'[number]}"
        timed("correction", "PUT", path, json={"caption": word})
        hits = timed("search after it", "GET", "/v1/search", params={"q": word})
        service.put(path, json={"caption": hit["caption"]}).raise_for_status()
        if hit["id"] not in [each["id"] for each in hits]:
            print(f"a search for {word} did not list the corrected moment")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("results", type=Path)
    results = parser.parse_args().results

    command = [sys.executable, "-m", "cliptell", "serve", str(results), "--port", "0"]
    began = time.perf_counter()
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while not (url := re.search(r"Serving .* at (\S+)", line := process.stderr.readline())):
                if not line:
                    sys.exit("the service did not start")
                print(line, end="", file=sys.stderr)
            seconds = {"start": [time.perf_counter() - began]}
            with httpx.Client(base_url=url[1], timeout=600, trust_env=False) as service:
                seconds |= measure(service)
        finally:
            process.terminate()

    print(f"{'':18}{'times':>6}{'median ms':>11}{'slowest ms':>12}")
    for name, each in seconds.items():
        median, slowest = 1000 * statistics.median(each), 1000 * max(each)
        print(f"{name:18}{len(each):6}{median:11.0f}{slowest:12.0f}")


if __name__ == "__main__":
    main()
