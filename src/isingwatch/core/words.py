"""Phrases that messages in every layer share."""

from collections.abc import Sequence

from isingwatch.core.alarm import Node


def list_names(names: Sequence[Node], most: int = 8) -> str:
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"
