"""A program written against release 0.1.0 still finds every name, argument, flag and route."""

import json
from dataclasses import fields
from pathlib import Path

import pytest

from cliptell.describers.options import ModelOptions
from tests.released import record

RELEASED = json.loads((Path(__file__).parent / "0.1.0/surface.json").read_bytes())


def test_every_public_name_is_there():
    assert not RELEASED["python"].keys() - record.python_surface().keys()


@pytest.mark.parametrize("name", [name for name, taken in RELEASED["python"].items() if taken])
def test_old_calls_still_fit(name):
    then, now = RELEASED["python"][name], record.python_surface()[name]
    if name.endswith("from_pretrained"):  # it hands its keywords on
        now += [[field.name, "KEYWORD_ONLY", False] for field in fields(ModelOptions)]

    def names(parameters, keep):
        return [name for name, kind, required in parameters if keep(kind, required)]

    by_position = [
        names(each, lambda kind, _: kind.startswith("POSITIONAL")) for each in (then, now)
    ]
    assert by_position[1][: len(by_position[0])] == by_position[0]
    assert {name for name, *_ in then} <= {name for name, *_ in now}
    needed = [
        set(names(each, lambda kind, must: must and "VAR" not in kind)) for each in (then, now)
    ]
    assert needed[1] <= needed[0]


@pytest.mark.parametrize("command", RELEASED["commands"])
def test_every_flag_is_there(command):
    assert RELEASED["commands"][command].items() <= record.command_surface()[command].items()


def test_every_route_is_there_with_its_fields():
    now = record.http_surface()
    for route, names in RELEASED["http"].items():
        assert set(names) <= set(now[route]), route
