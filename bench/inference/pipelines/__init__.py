"""The kinds of run: whole image, tiled, two-stage and ensemble. All are a `Pipeline`."""
