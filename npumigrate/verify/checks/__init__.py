"""Each module checks one aspect of a run, and returns findings."""
