"""The compiled loops of the stopping rules."""
