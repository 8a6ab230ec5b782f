"""The default monitor, which learns what is normal from the rows."""
