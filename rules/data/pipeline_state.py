"""Report variables and lookup tables that a tf.data pipeline uses.

The pipeline runs on the host, while variables and tables are initialised on the NPU, so it finds them empty: the run
stops with "Table not initialized" or an uninitialised variable. Tables are not reported in a program that sets
`mix_compile_mode`, which keeps them on the host.
"""

# Source: https://github.com/hicann/tensorflow, docs/zh/tfadapter_1/migration/faq/resource_operator_preprocess_fix.md
# and tf-variable_preprocess_error.md

from __future__ import annotations

from collections.abc import Iterator

from npumigrate.frameworks.datasets import mixes_computing
from npumigrate.frameworks.pipeline_state import table_in_pipeline, variables_in_pipeline
from npumigrate.rule_api import Finding, Module, Phase, Settings

PHASE = Phase.CHECK
EXAMPLE = """\
import tensorflow as tf

vocabulary = tf.contrib.lookup.index_table_from_file("words.txt")
dataset = tf.data.TextLineDataset("text.txt").map(lambda word: vocabulary.lookup(word))
"""


def check(module: Module, settings: Settings) -> Iterator[Finding]:
    lookup = table_in_pipeline(module)
    if lookup and not mixes_computing(module, settings.npu_option):
        yield Finding(
            lookup,
            'This input pipeline runs on the host and its table is filled on the NPU: "Table not initialized". '
            "Keep both on the host with --npu-option mix_compile_mode=true.",
        )
    for use in variables_in_pipeline(module):
        yield Finding(
            use,
            "This input pipeline runs on the host and reads a variable that is initialised on the NPU. "
            "Use a constant, such as tf.constant or tf.zeros.",
        )
