"""Dates, the camera, and the order of hits."""

from datetime import date

import pytest

from cliptell.errors import UsageError
from tests.archive.search.rows import archive_of, files, row


@pytest.fixture
def family():
    return archive_of(
        row("beach", "A beach.", recorded="2019-07-14T23:30:00-07:00", camera="pan left"),
        row("tree", "A Christmas tree.", recorded="2023-12-24T18:00:00", camera="static"),
        row("old", "A Christmas tree.", recorded="2016-03-05", camera="pan right"),
        row("undated", "Soldiers march.", recorded="one summer"),
    )


@pytest.mark.parametrize(
    "query",
    [
        *("2019", "July 2019", "jul 2019", "July", "in July", "2019-07", "2019-07-14", "2019/7/14"),
        *("14 July 2019", "July 14, 2019", "14th of July", "14.07.2019", "7/14/2019", "14/7/2019"),
    ],
)
def test_a_date_finds_what_was_recorded_then_by_the_cameras_clock(family, query):
    (hit,) = family.search(query, weak=True)
    assert (hit.file, hit.matched, hit.words) == ("beach", "recorded", hit.recorded)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Christmas 2023", ["tree"]),
        ("Christmas 2019", []),
        ("Christmas 2016 or 2023", ["tree", "old"]),
        ("Christmas before 2020", ["old"]),
        ("after 2019", ["tree"]),
        ("videos taken in 2016", ["old"]),
        ("since 2019", ["beach", "tree"]),
        ("soldiers march", ["undated"]),
        ("soldiers 2019", ["undated"]),
        ("tree in March", ["old"]),
        ("2019-07-15", []),
        ("2019-13-45", []),
    ],
)
def test_a_date_narrows_the_words(family, query, expected):
    assert files(family.search(query)) == expected


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("Christmas 2023", ["tree", "lunch"]),
        ("videos from xmas 2023", ["lunch"]),
        ("Christmas", ["tree", "lunch", "walk"]),
        ("Christmas tree", ["tree"]),
        ("dog at Christmas", ["walk", "summer"]),
        ("New Year's Eve 2023", ["party"]),
        ("Halloween 2023", []),
    ],
)
def test_a_holiday_is_both_its_days_and_what_it_looks_like(query, expected):
    archive = archive_of(
        row("summer", "A dog.", recorded="2023-07-01"),
        row("tree", "A Christmas tree.", recorded="2023-12-10"),
        row("lunch", "People are eating.", recorded="2023-12-25T13:00:00+01:00"),
        row("party", "People are dancing.", recorded="2023-12-31T23:00:00"),
        row("walk", "A dog.", recorded="2019-12-26"),
    )
    hits = archive.search(query)
    assert files(hits) == expected
    assert all(hit.matched == "recorded" for hit in hits if hit.file == "lunch")


def test_another_year_is_a_weak_hit_and_a_year_may_be_in_a_name(family):
    assert [hit.weak for hit in family.search("Christmas 2019", weak=True)] == [True, True]
    archive = archive_of(row("1987/a", recorded="2021-01-01"), row("b", recorded="2021-01-01"))
    assert [(hit.file, hit.matched) for hit in archive.search("1987")] == [("1987/a", "name")]


def test_filters_and_orders(family):
    assert files(family.search(after="2019")) == ["beach", "tree"]
    assert files(family.search(after="2016-04", before=date(2019, 7, 15))) == ["beach"]
    assert files(family.search("tree", before="2023")) == ["old"]
    assert files(family.search(order="newest")) == ["tree", "beach", "old", "undated"]
    assert files(family.search(order="oldest")) == ["old", "beach", "tree", "undated"]
    assert files(family.search(camera="Pan")) == ["beach", "old"]
    assert files(family.search(camera="pan left")) == ["beach"]
    for options in ({"after": "last year"}, {"before": "2019-02-30"}, {"order": "random"}):
        with pytest.raises(UsageError, match=next(iter(options.values()))):
            family.search(**options)


def test_idle_and_hidden_segments():
    fixed = row("door", "One.", "Two.", "Three.", "", events=[(9, 11, "A fox enters.")])
    archive = archive_of(fixed, row("other", "Four."))
    assert [hit.caption for hit in archive.search(eventful=True)] == ["One.", "Two.", "Four."]
    assert [hit.start for hit in archive.search(hidden=True)] == [30]


def test_the_command_needs_no_query_beside_a_filter(family, cliptell):
    out = cliptell("search", "r.jsonl", "--after", "2019-07", "--order", "newest").out
    assert [line.split()[:3:2] for line in out.splitlines()] == [
        ["tree", "2023-12-24"],
        ["beach", "2019-07-14"],
    ]
    assert cliptell("search", "r.jsonl").status == 2
