"""Coins, and what a model says of their bias."""
