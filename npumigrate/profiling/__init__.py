"""Host profiles, msprof exports and advice."""
