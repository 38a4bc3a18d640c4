"""The types, contracts and errors that every other package shares."""
