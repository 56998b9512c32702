"""Old names of `configs.options`, until their users have moved."""

from npumigrate.frameworks.configs.options import *  # noqa: F403
from npumigrate.frameworks.configs.options import OptionGroup, OptionStore
from npumigrate.frameworks.npu_names import NPU_RUN_CONFIG

Group = OptionGroup
Stored = OptionStore
RUN_CONFIG = NPU_RUN_CONFIG
