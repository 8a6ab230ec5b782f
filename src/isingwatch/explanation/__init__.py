"""From a crossing and the rows around it to what changed."""
