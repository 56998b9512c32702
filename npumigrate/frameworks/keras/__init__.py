"""Where a program uses Keras's session."""
