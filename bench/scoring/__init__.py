"""The one scorer: predictions and labels in, every number out. No torch."""
