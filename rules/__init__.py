"""The rules, in families. A rule is a file or a folder; names that start with an underscore are not rules."""
