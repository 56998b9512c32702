"""Profiles a script on this machine."""
