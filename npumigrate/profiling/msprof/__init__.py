"""Reads what the device's profiler exported."""
