"""Each probe records or changes one side of a run. The plan names those to start."""
