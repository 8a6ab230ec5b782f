"""What every layer shares: alarms, settings, errors, compiling and workers."""
