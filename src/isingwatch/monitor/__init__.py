"""Drives the layers below: state, alarms, relearning and saving."""
