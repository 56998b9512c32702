"""Each module judges one side of a run, and returns findings."""
