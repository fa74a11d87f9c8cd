from tests.tiny import own_cache  # noqa: F401
