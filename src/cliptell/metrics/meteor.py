"""METEOR 1.5 (Denkowski and Lavie, 2014), from its authors' Java program.

The program aligns each caption with its references and answers with counts. Their sums go through
the published formula here, so that a thousand resamples need no further call.
"""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import IO

import numpy as np

from cliptell.errors import CliptellError
from cliptell.metrics.bootstrap import Measure
from cliptell.metrics.ngrams import Floats, Tokens

_SILENCE_SECONDS = 120.0
"""Java is given up on after this long without output. Loading its paraphrases takes a tenth."""

# One answer: the lengths of caption and reference, and their function words; for each of four
# kinds of match, the content and function words matched on each side; chunks; words matched.
_LENGTHS, _FUNCTION_WORDS, _KINDS, _CHUNKS, _MATCHED = (
    slice(0, 2),
    slice(2, 4),
    slice(4, 20),
    20,
    slice(21, 23),
)
_ANSWER = re.compile(rb"^\d+\.\d+(?: \d+\.\d+){22}(?=\s*$)", re.MULTILINE)

# The parameters for English. The kinds are exact, stem, synonym and paraphrase.
_KIND_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75

_JAVA_OPTIONS = (
    "-Xmx2G",
    "-XX:+UseSerialGC",
    # The user's locale would otherwise decide how numbers, accents and capitals are read.
    "-Duser.language=en",
    "-Duser.country=US",
    "-Dfile.encoding=UTF-8",
)
_SEPARATORS = re.compile(r"[\r\n]|\|{3,}")


class MeteorError(CliptellError):
    """METEOR cannot be computed here; the other metrics can."""


def meteor(captions: Sequence[Tokens], references: Sequence[Sequence[Tokens]]) -> Measure:
    """Raises `MeteorError` with one line on what is missing or what went wrong."""
    command = _command()
    requests = "".join(
        " ||| ".join(["SCORE", *map(_field, theirs), _field(ours)]) + "\n"
        for ours, theirs in zip(captions, references, strict=True)
    )
    answers = _ANSWER.findall(_run(command, requests.encode(errors="replace")))
    if len(answers) != len(captions):
        raise MeteorError(f"Java answered for {len(answers)} of {len(captions)} clips")
    statistics = np.array([answer.split() for answer in answers], dtype=np.float64)
    # A caption that matches a whole reference in one piece has no penalty for fragments.
    whole = (statistics[:, _MATCHED] == statistics[:, _LENGTHS]).all(axis=1)
    statistics[whole & (statistics[:, _CHUNKS] == 1), _CHUNKS] = 0
    return Measure(statistics, _formula)


def _field(tokens: Tokens) -> str:
    return _SEPARATORS.sub("", " ".join(tokens))


def _find_jar() -> Path | None:
    package = find_spec("pycocoevalcap")
    folders = (package and package.submodule_search_locations) or ()
    jars = (Path(folder, "meteor", "meteor-1.5.jar") for folder in folders)
    return next((jar for jar in jars if jar.is_file()), None)


def _command() -> list[str]:
    jar, java = _find_jar(), shutil.which("java")
    if jar is None or java is None:
        needs = [] if jar else ["the 'meteor' extra (in a clone: pip install '.[meteor]')"]
        needs += [] if java else ["Java on the PATH (such as: apt install default-jre-headless)"]
        raise MeteorError(f"it needs {' and '.join(needs)}")
    return [java, *_JAVA_OPTIONS, "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]


def _run(command: list[str], requests: bytes) -> bytes:
    """The program's output. Files stand in for pipes, which could fill up or be left open."""
    try:
        with (
            tempfile.TemporaryFile() as source,
            tempfile.TemporaryFile() as output,
            tempfile.TemporaryFile() as complaints,
        ):
            source.write(requests)
            source.seek(0)
            with subprocess.Popen(command, stdin=source, stdout=output, stderr=complaints) as java:
                try:
                    status = _wait(java, output)
                finally:
                    java.kill()
            output.seek(0)
            complaints.seek(0)
            if status:
                ending = f"was killed by signal {-status}" if status < 0 else "failed"
                said = (complaints.readline(200) or output.readline(200)).decode(errors="replace")
                raise MeteorError(f"Java {ending}: {said.strip()}".removesuffix(": "))
            return output.read()
    except OSError as error:
        raise MeteorError(f"Java could not be run: {error.strerror or error}") from error


def _wait(java: "subprocess.Popen[bytes]", output: IO[bytes]) -> int:
    written = 0
    while True:
        try:
            return java.wait(_SILENCE_SECONDS)
        except subprocess.TimeoutExpired:
            before, written = written, os.fstat(output.fileno()).st_size
            if written == before:
                raise MeteorError(f"Java gave no answer for {_SILENCE_SECONDS:g} s") from None


def _formula(sums: Floats) -> Floats:
    kinds = sums[..., _KINDS].reshape(*sums.shape[:-1], 4, 2, 2)
    matched = np.einsum("...kws,k,w->...s", kinds, _KIND_WEIGHTS, [_DELTA, 1 - _DELTA])
    function_words = sums[..., _FUNCTION_WORDS]
    lengths = _DELTA * (sums[..., _LENGTHS] - function_words) + (1 - _DELTA) * function_words
    with np.errstate(invalid="ignore", divide="ignore"):
        precision, recall = np.moveaxis(matched / lengths, -1, 0)
        mean = precision * recall / (_ALPHA * precision + (1 - _ALPHA) * recall)
        fragments = sums[..., _CHUNKS] / sums[..., _MATCHED].mean(axis=-1)
    return np.nan_to_num(mean * (1 - _GAMMA * fragments**_BETA))
