"""Ising models: inference, sampling and fitting. Knows nothing of detection."""
