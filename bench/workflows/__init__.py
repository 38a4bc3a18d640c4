"""What each command does, as a function from typed settings to files."""
