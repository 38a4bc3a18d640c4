"""One small module per command; the only code that composes configs."""
