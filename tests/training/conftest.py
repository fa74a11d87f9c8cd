from tests.tiny import no_curves, own_cache  # noqa: F401
