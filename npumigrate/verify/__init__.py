"""Runs the original and the migrated program, and compares them."""
