"""From a crossing to what changed."""
