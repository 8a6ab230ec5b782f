"""The command line. Presentation only."""
