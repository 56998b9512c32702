"""The embedding service needs Ascend parameter servers. Only the module's name is simulated."""
