"""Migrate TensorFlow 1.x training code to Ascend NPUs."""

__version__ = "0.1.0"
