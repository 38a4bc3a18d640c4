"""One small module per command: its `job` takes the settings, calls, and prints."""
