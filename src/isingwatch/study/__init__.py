"""What a monitor will do, before any data: thresholds, plans and run lengths."""
