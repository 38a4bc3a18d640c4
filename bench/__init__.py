"""cellbench: a benchmark harness for finding and classifying cells in microscope images."""

__version__ = "0.1.0"
