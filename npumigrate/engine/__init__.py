"""Runs the rules and applies their edits."""
