"""Installs a TensorFlow runtime, runs scripts on it, and reads their records."""
