"""Looking back over a finished table: its changes, and what differs between two parts."""
