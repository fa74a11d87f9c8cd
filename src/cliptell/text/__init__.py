"""Captions as words and tokens, and back as sentences."""
