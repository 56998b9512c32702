"""Gets a TensorFlow runtime, launches runs and compares them."""
