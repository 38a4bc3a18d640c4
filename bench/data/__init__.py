"""From users' files to a dataset with splits."""
