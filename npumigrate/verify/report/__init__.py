"""The reports of `npumigrate verify`."""
