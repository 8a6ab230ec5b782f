"""Statistics that more than one monitor needs."""
