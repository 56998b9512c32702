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
