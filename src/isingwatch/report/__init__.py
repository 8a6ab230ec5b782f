"""Pages and pictures. Presentation only."""
