"""Pages and plots of what they are handed."""
