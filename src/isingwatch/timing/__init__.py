"""From the rows' times and units to an even run of rows for each unit."""
