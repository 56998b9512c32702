"""How a snippet gets into a user's file."""

import ast
import textwrap

from npumigrate.engine.definitions import Definitions
from npumigrate.engine.edits import Splice
from npumigrate.engine.imports import import_edits
from npumigrate.frameworks.names import new_project
from npumigrate.rule_api import Fix, Snippet
from npumigrate.source.text import Source


def with_snippet(code, name):
    """Replace each USE with the name of one of the HCCL snippets."""
    code = textwrap.dedent(code)
    module = new_project().module_of(Source(code), None)
    fix = Fix(module)
    for node in module.nodes(ast.Name):
        if node.id == "USE":
            fix.replace(node, fix.define(Snippet("hccl", name), node))
    definitions = Definitions(module, fix.snippet_uses)
    imports = [edit for edit, _ in import_edits(module, definitions.imports)]
    return Splice(code, [*fix.edits(), *definitions.edits, *imports]).text


def defined(code):
    return [node.name for node in ast.parse(code).body if isinstance(node, ast.FunctionDef | ast.ClassDef)]


def test_only_the_needed_definitions_are_written_and_each_once():
    code = with_snippet("import tensorflow as tf\nUSE(0)\nUSE(1)\n", "hccl_broadcast_global_variables")
    assert defined(code) == ["hccl_broadcast_variables", "hccl_broadcast_global_variables"]


def test_a_users_function_of_that_name_is_not_taken_for_ours():
    code = with_snippet("import tensorflow as tf\ndef init_hccl():\n    pass\nUSE()\n", "init_hccl")
    assert defined(code) == ["init_hccl_2", "init_hccl"]
    assert code.endswith("init_hccl_2()\n")


def test_the_definition_of_an_earlier_run_is_used_again():
    first = with_snippet("import tensorflow as tf\nUSE()\n", "init_hccl")
    assert with_snippet(first + "USE()\n", "init_hccl") == first + "init_hccl()\n"


def test_libraries_are_spelt_as_the_file_spells_them():
    code = with_snippet("import tensorflow.compat.v1 as tf1\nos = 'linux'\nUSE()\n", "init_hccl")
    assert "with tf1.Graph()" in code
    assert "import os as npu_os" in code
    assert "npu_os.environ" in code


def test_the_files_indentation_and_line_endings_are_used():
    code = with_snippet("import tensorflow as tf\r\nif True:\r\n\tUSE()\r\n", "hccl_is_started")
    assert "def hccl_is_started():\r\n\treturn" in code
    assert "\n" not in code.replace("\r\n", "")


def test_a_file_that_loads_tensorflow_late_goes_on_doing_so():
    lazy = "import sys\n\n\ndef main():\n    import tensorflow as tf\n    USE(0)\n"
    for name in ("init_hccl", "HcclBroadcastHook"):
        # Neither package is installed here, so loading one with the file would fail.
        exec(with_snippet(lazy, name), {})
        assert with_snippet(lazy, name).count(f" {name}(") == 2
