import re

import pytest

from cliptell.results import Span
from cliptell.tracks.speech.phrases import phrases, without_loops

TAMIL = "மனிதப் பிறவியினர் சகலரும் சுதந்திரமாகவே பிறக்கின்றனர்; அவர்கள் மதிப்பிலும் உரிமைகளிலும் சமமானவர்கள்."


def timed(text, each=0.4, until=100):
    """Words as Whisper parts them, of which those after `until` seconds have no sound."""
    words = re.findall(r"[ -]?[^ -]+", f" {text}")
    return [Span(min(n * each, until), min(n * each + each, until), w) for n, w in enumerate(words)]


def kept(words):
    return "".join(word.text for word in without_loops(words)).strip()


@pytest.mark.parametrize(
    ("words", "text"),
    [
        (timed("Die Kinder-Kunst-Kunst-Kunst-Kun"), "Die Kinder-Kunst"),
        (timed("We left. " + "I see. " * 4 + "Bye.", until=2), "We left. I see. Bye."),
        (timed("So" + " the end" * 40), "So the end"),
        (timed("好的" + "谢谢你" * 20), "好的谢谢你"),
        (timed("Ah " + "ල" * 50), "Ah ල"),
    ],
)
def test_of_a_loop_only_the_first_round_is_kept(words, text):
    assert kept(words) == text


@pytest.mark.parametrize(
    "text",
    [
        " ".join([TAMIL] * 2),
        "No, no, no, no, no.",
        "Mind the gap. " * 4 + "Thank you.",
        "It costs 1,000,000,000 at www.example.com",
        "Ha-ha-ha-ha-ha!",
    ],
)
def test_what_people_repeat_is_kept(text):
    assert kept(timed(text, each=0.7)) == text


def test_phrases_end_with_sentences_and_stay_short():
    words = timed("Yes. One two three four five six", each=1)
    assert list(phrases(words)) == [
        Span(0, 1, "Yes."),
        Span(1, 4, "One two three"),
        Span(4, 7, "four five six"),
    ]
