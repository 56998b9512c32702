"""Rules for precision and speed."""
