"""The run folder's format."""
