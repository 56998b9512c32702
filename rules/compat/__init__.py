"""Rules for code that Python 3.7, TensorFlow 1.15 or the NPU does not accept."""
