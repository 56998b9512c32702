"""What a rule needs from the engine. Rules import the engine through this module only."""

from npumigrate.engine.arguments import Wrapping, through, wrap_argument
from npumigrate.engine.finding import Code, Finding, JointFix, LeftOutFile, Obstacle
from npumigrate.engine.fix import Fix
from npumigrate.engine.registry import Phase, rule_named
from npumigrate.engine.sharing import HelperImport, helper_import
from npumigrate.engine.snippets import Definition, NestedCode, Snippet, nested_code
from npumigrate.engine.statements import has_room_before
from npumigrate.engine.suppression import is_file_suppressed, is_suppressed, suppressions
from npumigrate.semantics.caching import per_module
from npumigrate.semantics.module import Module
from npumigrate.semantics.values import Value
from npumigrate.settings import Settings

__all__ = [
    "Code",
    "Definition",
    "Finding",
    "Fix",
    "HelperImport",
    "JointFix",
    "LeftOutFile",
    "Module",
    "NestedCode",
    "Obstacle",
    "Phase",
    "Settings",
    "Snippet",
    "Value",
    "Wrapping",
    "has_room_before",
    "helper_import",
    "is_file_suppressed",
    "is_suppressed",
    "nested_code",
    "per_module",
    "rule_named",
    "suppressions",
    "through",
    "wrap_argument",
]
