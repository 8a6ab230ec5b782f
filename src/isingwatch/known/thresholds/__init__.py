"""From coins, a rule and an ARL to a threshold."""
