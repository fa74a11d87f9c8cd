"""`cliptell serve`: the library in the browser, and the HTTP service behind it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cliptell.cli.options import with_model_options
from cliptell.describers.options import ModelOptions
from cliptell.errors import UsageError, require_extra
from cliptell.server.settings import Settings
from cliptell.tracks import TRACKS

_FOLDER = "For a folder"
_LIMITS = "Limits"


@with_model_options()
def serve(
    source: Annotated[
        Path | None,
        Argument(
            metavar="[FOLDER | RESULTS]",
            help="A folder of videos to caption and watch, or a JSONL or CSV results file. "
            "By default, the archive in your data folder.",
        ),
    ] = None,
    host: Annotated[
        str, Option(metavar="ADDRESS", help="Any address but loopback needs an API key.")
    ] = Settings.host,
    port: Annotated[
        int, Option(min=0, max=65535, metavar="N", help="0 takes a free one.")
    ] = Settings.port,
    api_key: Annotated[
        str | None,
        Option(envvar="CLIPTELL_API_KEY", metavar="KEY", help="Ask for this bearer token."),
    ] = Settings.api_key,
    allow_host: Annotated[
        list[str] | None,
        Option(metavar="NAME", help="Accept this Host and Origin on loopback, for a proxy."),
    ] = None,
    timeline: Annotated[
        bool | None,
        Option(
            help="Caption each shot. By default, of a video over a minute.", rich_help_panel=_FOLDER
        ),
    ] = None,
    speech: Annotated[
        bool, Option("--speech", help="Also store what is said.", rich_help_panel=_FOLDER)
    ] = False,
    text: Annotated[
        bool, Option("--text", help="Also store the text on screen.", rich_help_panel=_FOLDER)
    ] = False,
    max_upload_mb: Annotated[
        float,
        Option(metavar="MB", help="The largest file.", rich_help_panel=_LIMITS),
    ] = Settings.max_upload_mb,
    queue_size: Annotated[
        int,
        Option(
            min=1,
            metavar="N",
            help="Videos uploading, waiting or running; more get 429.",
            rich_help_panel=_LIMITS,
        ),
    ] = Settings.queue_size,
    concurrency: Annotated[
        int,
        Option(min=1, max=64, metavar="N", help="Videos running at once.", rich_help_panel=_LIMITS),
    ] = Settings.concurrency,
    timeout: Annotated[
        float | None,
        Option(
            min=1,
            max=86400,
            metavar="SECONDS",
            help="Give up on a stalled decoder; by default a minute, and more for a large file.",
            rich_help_panel=_LIMITS,
        ),
    ] = Settings.decode_timeout,
    *,
    options: ModelOptions,
) -> None:
    """Browse, search and correct captions in a web page, and caption videos over HTTP."""
    require_extra(
        "serve", "cliptell serve", "fastapi", "prometheus_client", "python_multipart", "uvicorn"
    )
    from cliptell.archive.options import RunOptions
    from cliptell.describers.loading import BUNDLED_MODELS, load_describer
    from cliptell.rows.file import read_rows
    from cliptell.server.captioning import SharedModel
    from cliptell.server.folder import FolderWatcher
    from cliptell.server.library import Library
    from cliptell.server.process import Server

    settings = Settings(
        host=host,
        port=port,
        api_key=api_key,
        allowed_hosts=tuple(allow_host or ()),
        max_upload_mb=max_upload_mb,
        queue_size=queue_size,
        concurrency=concurrency,
        decode_timeout=timeout,
    )
    library = Library(source)
    flags: dict[str | None, bool] = {"speech": speech, "text": text}
    tracks = [name for name, track in TRACKS.items() if flags.get(track.flag)]
    if not library.folder and (tracks or timeline is not None):
        raise UsageError("--timeline, --speech and --text go with a folder")
    asked = RunOptions((), timeline=timeline, tracks=tracks, timeout=timeout)
    # Added videos should match the rest. A file is not trusted to name a model to download.
    name = next((row.model for row in read_rows(library.archive.paths[0])), "") if source else ""
    hardware = {field: getattr(options, field) for field in ("runtime", "device", "threads")}
    is_lazy = source and options == ModelOptions(**hardware)  # A chosen model's fault shows now.
    if is_lazy and name in BUNDLED_MODELS:
        options = replace(options, model=name)
    model = SharedModel(lambda: load_describer(options), options.model_name if is_lazy else None)
    watcher = FolderWatcher(library, asked, options, model) if library.folder else None
    Server(model, settings, library, watcher).run_until_stopped()
