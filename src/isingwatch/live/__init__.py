"""Running beside Prometheus: reading its series as rows, and serving metrics for it to scrape."""
