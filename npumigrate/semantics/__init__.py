"""What plain Python code means: scopes, values, calls and imports."""
