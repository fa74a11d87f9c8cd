"""Records what a release offers and what it stores, for the tests beside this file.

Run it from the root of a checkout of that release, whose own test helpers it uses:

    PYTHONPATH=src:. python PATH/TO/record.py PATH/TO/0.1.0
"""

import contextlib
import inspect
import json
import os
import shutil
import sys
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path

import typer

import cliptell
from cliptell import cli

MODIFIED = 1_700_000_000
"""Of every clip, since results remember it and git does not."""
TRAIN = ["train", "dataset.jsonl", "--features", "features.safetensors", "--config", "tiny.toml"]
CAPTION = ["caption", "clips", "--model", "d2-tiny", "--timeline"]


def python_surface():
    """The parameters of each public function and method, and None for any other public name."""
    found = {"cliptell.errors.InputError": import_module("cliptell.errors").InputError}
    for module in map(import_module, ("cliptell", "cliptell.metrics", "cliptell.annotations")):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    for name, kind in list(found.items()):
        if inspect.isclass(kind) and not issubclass(kind, Exception):
            found |= {f"{name}.{each}": getattr(kind, each) for each in dir(kind) if each[0] != "_"}
            found |= {
                f"{name}.{f.name}": None for f in (fields(kind) if is_dataclass(kind) else ())
            }
    return {name: _parameters(value) for name, value in found.items()}


def _parameters(value):
    if not callable(value) or (inspect.isclass(value) and issubclass(value, Exception)):
        return None
    return [
        [each.name, each.kind.name, each.default is each.empty]
        for each in inspect.signature(value).parameters.values()
    ]


def command_surface():
    """Each command's flags, and whether each takes a value; and its arguments, by position."""
    root, found = typer.main.get_command(cli.app), {}
    for name, command in {"": root, **root.commands}.items():
        options = [p for p in command.params if p.param_type_name == "option"]
        found[name] = {f: not p.is_flag for p in options for f in (*p.opts, *p.secondary_opts)}
        found[name] |= {str(n): True for n in range(len(command.params) - len(options))}
    return found


def http_surface():
    """Each route's query and form fields."""
    from tests.server.service import serving

    with serving() as client:
        schema = client.get("/openapi.json").json()
    found = {}
    for path, methods in schema["paths"].items():
        for method, operation in methods.items():
            names = [each["name"] for each in operation.get("parameters", ())]
            for body in operation.get("requestBody", {}).get("content", {}).values():
                names += body["schema"].get("properties", ())
            found[f"{method.upper()} {path}"] = sorted(set(names))
    return found


def _write_stored_files():
    import torch
    from transformers import GPT2Config, GPT2Model

    from cliptell.annotations import read_annotations
    from tests import tiny

    shutil.copytree(tiny.encoder(), "siglip")
    shutil.copytree(tiny.gpt(), "gpt", ignore=shutil.ignore_patterns("generation_*"))
    torch.manual_seed(0)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 2, "n_positions": 32, "vocab_size": 400}
    GPT2Model(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0)).save_pretrained("gpt")
    for number in range(4):
        Path("clips").mkdir(exist_ok=True)
        os.utime(shutil.copy(tiny.videos() / f"clip{number}.mp4", "clips"), (MODIFIED, MODIFIED))
    splits = ["train"] * 3 + ["val"]
    rows = tiny.annotate(tiny.home("rows.jsonl"), tiny.CAPTIONS[:4], splits)
    read_annotations(rows).write_jsonl("dataset.jsonl")

    settings = tiny.SMALL | {"encoder.name": "siglip", "syntax.name": "gpt", "hint_width": 8}
    settings |= {
        "train.min_epoch_steps": 80,
        "train.learning_rate": 0.03,
        "data.feature_dropout": 0,
    }
    settings |= {"d2.width": 16, "d2.feedforward": 16, "d2.dropout": 0, "vadd.dropout": 0}
    settings |= {"best.samples": 0}  # a clear winner, whatever the arithmetic
    Path("tiny.toml").write_text("".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items()))
    encoder = [f"--set={key}={value}" for key, value in settings.items() if "encoder." in key]
    tiny.cliptell("extract", "clips", "--out", "features.safetensors", *encoder)
    for family in ("d2", "vadd"):
        tiny.cliptell(*TRAIN, "--preset", family, "--out", f"{family}-tiny")
    shutil.rmtree("d2-tiny/run")
    for file in Path("vadd-tiny/run").iterdir():
        if file.suffix not in (".safetensors", ".jsonl"):
            file.unlink()
    for results in ("results.jsonl", "results.csv"):
        tiny.cliptell(*CAPTION, "--keep-embeddings", "--output", results)
    Path("hits.json").write_text(tiny.cliptell("search", "red car", "results.jsonl", "--json").out)


if __name__ == "__main__":
    from tests import tiny

    os.environ["CLIPTELL_CACHE"] = str(tiny.home("cache"))
    (folder := Path(sys.argv[1])).mkdir()
    assert folder.name == cliptell.__version__
    surface = {"python": python_surface(), "commands": command_surface(), "http": http_surface()}
    lines = [
        f'"{part}": {{\n' + ",\n".join(f' "{k}": {json.dumps(v)}' for k, v in held.items()) + "\n}"
        for part, held in surface.items()
    ]
    (folder / "surface.json").write_text("{" + ",\n".join(lines) + "}\n")
    with contextlib.chdir(folder):
        _write_stored_files()
