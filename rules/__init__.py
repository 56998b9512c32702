"""One file a rule. Files that start with an underscore hold what several rules share."""
