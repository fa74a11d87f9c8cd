"""Searching captions, tracks and names, without embeddings."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cliptell.errors import UsageError
from tests.archive.search.rows import archive_of, files, row


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("building", "Tall buildings."),
        ("puppy", "Two puppies."),
        ("dogs running", "A dog runs."),
        ("The men are slicing onions", "A man slices an onion."),
        ("knife", "Sharp knives."),
        ("someone slicing an onion", "A man slices an onion."),
        ("dog's", "A dog."),
        ("cafe", "A café."),
        ("café", "A cafe."),
        ("Malaga", "Mañana vamos a Ma\u0301laga con José."),
        ("елка", "Это наша ёлка."),
        ("ΑΘΗΝΑ", "Στην Αθήνα."),
        ("lodz", "Łódź nocą."),
        ("strasse", "Die Straße."),
        ("ha noi", "Hà Nội"),
        ("किताब", "यह किताब है"),
        ("தமிழ்", "இது தமிழ் மொழி"),
        ("كتاب", "هذا كِتَاب"),
        ("שלום", "שָׁלוֹם"),
        ("狗", "一只狗在跑"),
        ("北京大学", "我在北京大学读书"),
        ("iPhone", "新しいiPhoneです"),
        ("カメラ", "このｶﾒﾗです"),
        ("แมว", "ฉันรักแมวมาก"),
        ("서울", "서울에서 왔어요"),
        ("to be", "It had to be."),
    ],
)
def test_a_word_is_found_however_it_is_written(query, text):
    archive = archive_of(row("1", text), row("2"), row("3", speech=text))
    assert sorted(files(archive.search(query))) == ["1", "3"]


@pytest.mark.parametrize(
    ("query", "text"),
    [
        ("car", "Skin care."),
        ("plan", "A plane."),
        ("win", "Red wine."),
        ("काम", "कम कीमा"),
        ("мой", "мои"),
        ("京都", "都在北京"),
        ("パン", "バン"),
        ("ข้าว", "ขาว"),
    ],
)
def test_another_word_is_not(query, text):
    assert archive_of(row("1", text)).search(query, weak=True) == []


def test_rare_words_count_for_more_and_a_common_one_alone_is_weak():
    archive = archive_of(*(row(str(n), "A man talks.") for n in range(5)), row("d", "A dog barks."))
    hits = archive.search("a man with a dog")
    assert (files(hits), hits.total, hits.weak) == (["d"], 1, 5)
    hits = archive.search("a man with a dog", 2, weak=True)
    assert ([hit.weak for hit in hits], hits.total) == ([False, True], 6)
    assert archive.search("a giraffe that talks") == []
    assert files(archive.search("a dog jumps over a fence")) == ["d"]


@pytest.mark.parametrize(
    "query", ["IMG_4821", "img_4821.mp4", "4821", "Lisbon", "lisbon trip", "Lisbon/", "oldtown"]
)
def test_files_and_folders_are_found_by_name(query):
    name = "Lisbon trip/OldTown/IMG_4821.mp4"
    (hit,) = archive_of(row("misc/IMG_4822.mp4"), row(name)).search(query)
    assert (hit.file, hit.matched, hit.words) == (name, "name", name)


def test_a_name_and_a_caption_match_together():
    rows = row("Porto/1", "A dog."), row("LisbonTrip/2", "A tram."), row("LisbonTrip/3", "A dog.")
    assert archive_of(*rows).search("dog in Lisbon")[0].file == "LisbonTrip/3"


def test_the_home_folder_is_not_part_of_a_name(monkeypatch):
    monkeypatch.setenv("HOME", "/home/ann")
    archive = archive_of(row("/home/ann/zoo/1.mp4"))
    assert (len(archive.search("home")), len(archive.search("zoo"))) == (0, 1)


def test_a_quoted_phrase_must_be_there_word_for_word():
    archive = archive_of(row("1", "A dog that is hot."), row("2", "A man eats a hot dog."))
    for query in ('"hot dog"', "“hot dog”", 'man "hot dogs"'):
        assert files(archive.search(query)) == ["2"]
    assert files(archive.search('dog -"hot dog"')) == ["1"]


def test_words_that_cross_a_cut_and_two_subtitles_are_played_whole():
    speech = [(2, 4, "Hello."), (8, 10, "Welcome to the"), (10, 12, "quarterly budget.")]
    archive = archive_of(row("1", "A hall.", "A man.", speech=speech))
    (hit,) = archive.search('"the quarterly budget"')
    assert (hit.start, hit.until, hit.speech) == (0, 12, "Welcome to the quarterly budget.")
    assert 8 <= hit.time < 9
    (hit,) = archive.search("budget")
    assert (hit.start, int(hit.time), hit.words) == (10, 10, "quarterly budget.")


def test_a_phrase_belongs_to_the_segment_that_holds_its_middle():
    archive = archive_of(row("1", "A hall.", "A man.", speech=[(9.9, 10.9, "Hello")]))
    assert [(hit.start, hit.time) for hit in archive.search("hello")] == [(10, 9.9)]


def test_each_track_is_searched_by_its_weight():
    tracks = {"screen": "Budget\nTotal", "events": [(13, 14, "A fox enters.")], "camera": "static"}
    archive = archive_of(row("1", "A hall.", "A yard.", mine="Budget zebra", **tracks))
    found = [(hit.matched, hit.time, hit.words, hit.speech) for hit in archive.search("budget")]
    assert found == [("screen", time, "Budget\nTotal", None) for time in (0, 10)]
    assert [(hit.matched, hit.time, hit.until) for hit in archive.search("fox")] == [
        ("events", 13, 14)
    ]
    assert archive.search("static") == archive.search("zebra") == []


@pytest.mark.parametrize(
    "query",
    ["man -hat", "a man without a hat", "man with no hat", "a man who is not wearing a hat"],
)
def test_words_are_excluded(query):
    archive = archive_of(row("1", "A man is wearing a hat."), row("2", "A man runs."))
    assert files(archive.search(query, weak=True)) == ["2"]


def test_not_is_a_word_where_it_is_said():
    rows = (
        row("1", speech="I do not know."),
        row("2", "A boy without a hat."),
        row("3", "A T-shirt"),
    )
    archive = archive_of(*rows)
    assert files(archive.search("I do not know")) == ["1"]
    assert files(archive.search("boy -hat")) == ["2"]
    assert files(archive.search("t-shirt")) == ["3"]
    assert files(archive.search("-shirt")) == ["1", "2"]


def test_no_query_is_taken_for_syntax():
    archive = archive_of(row("1", "NEAR a dog", speech="AND so", recorded="2019-07-14"))
    pieces = [*"\"'-*^:(){}+ \0\udce9“狗\u0301%?", "NEAR", " not ", " OR ", "dog", "2019", " May "]

    @settings(max_examples=200, derandomize=True, database=None, deadline=None)
    @given(st.lists(st.sampled_from(pieces), max_size=8).map("".join))
    def search(query):
        assert files(archive.search(query, weak=True, folder=query[9:], camera="")) in ([], ["1"])

    search()
    assert files(archive.search("dog " + " ".join(map(str, range(1500))), weak=True)) == ["1"]
    with pytest.raises(UsageError, match="at most 8"):
        archive.search("-a1 -a2 -a3 -a4 -a5 -a6 -a7 -a8 -a9")


def test_the_command_says_when_nothing_fits(cliptell):
    archive_of(row("a.mp4", "A kitchen."), row("b.mp4", "A kitchen.", screen="Menu"))
    status, out, err = cliptell("search", "a giraffe in a kitchen", "r.jsonl", "--json")
    assert (status, json.loads(out)) == (0, [])
    assert "Nothing fits. Add --weak" in err
    out = cliptell("search", "a giraffe in a kitchen", "r.jsonl", "--weak", "-n", 1).out
    assert out == "a.mp4  00:00:00.000  (weak) A kitchen.\n"
    _, out, err = cliptell("search", "menu", "r.jsonl")
    assert (out, "fits" in err) == ("b.mp4  00:00:00.000  On screen: Menu\n", False)
    assert [path.name for path in Path().iterdir()] == ["r.jsonl"]
