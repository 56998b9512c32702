"""The earlier home of `changes`."""

from npumigrate.report.hunks import changes as changes
