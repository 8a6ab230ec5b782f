"""Whole tables in one call."""
