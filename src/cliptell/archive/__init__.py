"""Captioning whole archives: finding the files, resumable outputs, sidecars, shards and Ray."""
