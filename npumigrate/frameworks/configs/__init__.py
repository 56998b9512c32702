"""The config model: where a session config is made, what it holds, and who receives it.

| module        | answers                                                                      |
| ------------- | ---------------------------------------------------------------------------- |
| `origins`     | Where is this config made? Are these two expressions the same config?        |
| `entries`     | Which configs get an NpuOptimizer entry by hand?                             |
| `options`     | Which NPU options are set, on an entry or in an NPURunConfig?                |
| `fields`      | Where are Grappler's passes and soft placement set?                          |
| `helpers`     | Which of npu_bridge's helpers does a config pass through?                    |
| `state`       | Does this ConfigProto have the NpuOptimizer already?                         |
| `usage`       | Is this config used at all? Can another file change it?                      |

`frameworks.config_sites` says which config a session or Estimator gets. `frameworks.sessions` and
`frameworks.estimators` find those sites. `frameworks.run_configs` gives the state of an Estimator's RunConfig, and
`frameworks.npu_names` lists the helpers.
"""
