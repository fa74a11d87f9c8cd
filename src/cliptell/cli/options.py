"""Options that several commands share. Their defaults are `ModelOptions`'."""

from typing import Annotated

from typer import Option

_PANEL = "Model"

Model = Annotated[
    str,
    Option(
        "--model",
        "-m",
        metavar="NAME|DIR|HUB_ID",
        help="d2, vadd, a trained model's folder, or a Hub id.",
        rich_help_panel=_PANEL,
    ),
]
Profile = Annotated[
    str,
    Option(metavar="best|fast", help="Trade some quality for speed.", rich_help_panel=_PANEL),
]
Runtime = Annotated[
    str,
    Option(metavar="auto|onnx|torch", help="The library that runs it.", rich_help_panel=_PANEL),
]
Device = Annotated[
    str, Option(metavar="auto|cpu|cuda|mps", help="Where it runs.", rich_help_panel=_PANEL)
]
Beam = Annotated[
    int | None,
    Option(
        min=1,
        max=64,
        metavar="N",
        help="Beam width, in place of the profile's.",
        rich_help_panel=_PANEL,
    ),
]
Frames = Annotated[
    int | None,
    Option(
        min=1,
        max=256,
        metavar="N",
        help="Frames a clip, in place of the profile's.",
        rich_help_panel=_PANEL,
    ),
]
Threads = Annotated[
    int | None,
    Option(
        min=1,
        max=1024,
        metavar="N",
        help="CPU threads; by default all that are available.",
        rich_help_panel=_PANEL,
    ),
]
Prompt = Annotated[
    str | None,
    Option(metavar="TEXT", help="What to ask a vision-language model.", rich_help_panel=_PANEL),
]
Endpoint = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="Send frames to this OpenAI-compatible server; --model is its name there.",
        rich_help_panel=_PANEL,
    ),
]
