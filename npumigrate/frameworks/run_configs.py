"""Old names of `configs.run_configs`, until their users have moved."""

from npumigrate.frameworks.configs.run_configs import run_config_state
from npumigrate.frameworks.npu_names import RUN_CONFIG_HELPER

__all__ = ["RUN_CONFIG_HELPER", "run_config_state"]
