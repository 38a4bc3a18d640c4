"""The one Lightning loop."""
