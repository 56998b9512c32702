"""To be deleted: import these from `configs.options`."""

from npumigrate.frameworks.configs.options import constant, profiling_folders

__all__ = ["constant", "profiling_folders"]
