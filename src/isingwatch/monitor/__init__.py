"""The monitor: its state, notes and saving, and the choice of a watcher."""
