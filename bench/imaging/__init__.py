"""Pixels: decoding, resizing, caching, stain, nuclei and their features."""
