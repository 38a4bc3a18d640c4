"""The only code that composes configs."""
