"""Boards and comparisons. They need only predictions and labels."""
