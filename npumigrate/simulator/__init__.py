"""Runs inside the TensorFlow runtime, on Python 3.7, and imports nothing from the rest."""
