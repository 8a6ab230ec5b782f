"""The compiled loops behind the stopping rules."""
