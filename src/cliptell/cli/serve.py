"""`cliptell serve`: the HTTP service and its web page."""

from typing import Annotated

from typer import Option

from cliptell.cli.options import with_model_options
from cliptell.describers.options import ModelOptions
from cliptell.errors import require_extra
from cliptell.server.settings import Settings

_LIMITS = "Limits"


@with_model_options()
def serve(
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
    """Caption videos over HTTP, with a web page to watch and correct the captions."""
    require_extra(
        "serve", "cliptell serve", "fastapi", "prometheus_client", "python_multipart", "uvicorn"
    )
    from cliptell.describers.loading import load_describer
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
    run(lambda: load_describer(options), settings)
