"""`cliptell serve`: the library in the browser, and the HTTP service behind it."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from cliptell.cli.options import with_model_options
from cliptell.describers.options import ModelOptions
from cliptell.errors import require_extra
from cliptell.server.settings import Settings

_LIMITS = "Limits"


@with_model_options()
def serve(
    results: Annotated[
        Path | None,
        Argument(
            metavar="[RESULTS]",
            help="A JSONL or CSV file that cliptell caption wrote, to browse and correct.",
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
    from cliptell.archive.library import Archive
    from cliptell.describers.loading import BUNDLED_MODELS, load_describer
    from cliptell.server.captioning import LazyModel
    from cliptell.server.process import run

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
    if results is None:
        run(lambda: load_describer(options), settings)
        return
    with Archive(results) as archive:
        hardware = {name: getattr(options, name) for name in ("runtime", "device", "threads")}
        if options != ModelOptions(**hardware):  # So that a mistake in the flags shows now.
            run(lambda: load_describer(options), settings, archive)
            return
        # Added videos should match the rest. A file is not trusted to name a model to download.
        name = next((hit.model for hit in archive.search(top=1)), "")
        if name in BUNDLED_MODELS:
            options = replace(options, model=name)
        else:
            name = BUNDLED_MODELS[0]
        run(lambda: LazyModel(name, lambda: load_describer(options)), settings, archive)
