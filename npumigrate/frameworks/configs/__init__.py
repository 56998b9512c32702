"""The config model: where a session config is made, what it holds, and who receives it.

| module        | answers                                                                      |
| ------------- | ---------------------------------------------------------------------------- |
| `origins`     | Where is this config made? Are these two expressions the same config?        |
| `entries`     | Which configs get an NpuOptimizer entry by hand?                             |
| `options`     | Which NPU options are set, on an entry or in an NPURunConfig?                |
| `fields`      | Where are Grappler's passes and soft placement set?                          |
| `helpers`     | Which of npu_bridge's helpers does a config pass through?                    |
| `state`       | Does this ConfigProto have the NpuOptimizer already?                         |
| `run_configs` | The same for an Estimator's RunConfig.                                       |
| `sites`       | Which config does this session or Estimator get?                             |
| `usage`       | Is this config used at all? Can another file change it?                      |

`frameworks.sessions` and `frameworks.estimators` find the sites, and `frameworks.npu_names` lists the helpers.
"""

# Old names, until their users import from the modules above.
from npumigrate.frameworks.configs.entries import OPTIMIZER_NAME, entry_names, npu_entries, optimizer_adds
from npumigrate.frameworks.configs.entries import OptimizerEntry as Entry
from npumigrate.frameworks.configs.origins import config_id as identity
from npumigrate.frameworks.configs.origins import config_origins
from npumigrate.frameworks.configs.state import ConfigState as State
from npumigrate.frameworks.configs.state import config_state, has_npu_code
from npumigrate.frameworks.npu_names import CONFIG_HELPER

__all__ = [
    "CONFIG_HELPER",
    "OPTIMIZER_NAME",
    "Entry",
    "State",
    "config_origins",
    "config_state",
    "entry_names",
    "has_npu_code",
    "identity",
    "npu_entries",
    "optimizer_adds",
]
