"""Rules that give every kind of session an NPU config."""
