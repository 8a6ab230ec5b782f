"""Which coins to watch, and what is known of their bias."""
