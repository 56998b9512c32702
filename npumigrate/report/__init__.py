"""Results as diffs, text, JSON and SARIF."""
