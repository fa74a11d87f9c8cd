"""Pretrained weights: where they come from, and the cache of what is made from them.

A model's `name` is a Hub id or a local folder. Nothing here touches the network, or imports the
Hub's client, for a file that is already on disk.
"""

from cliptell.hub.cache import cache_dir, cached
from cliptell.hub.files import fetch_file, fetch_json, identify
from cliptell.hub.tensors import Tensors
from cliptell.hub.weights import fetch_tensors

__all__ = [
    "Tensors",
    "cache_dir",
    "cached",
    "fetch_file",
    "fetch_json",
    "fetch_tensors",
    "identify",
]
