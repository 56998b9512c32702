"""What a rule needs from the engine. Rules import the engine through this module only."""

from npumigrate.engine.finding import Code, Finding
from npumigrate.engine.fix import Fix
from npumigrate.engine.registry import Phase
from npumigrate.semantics.module import Module, per_module
from npumigrate.semantics.values import Value
from npumigrate.settings import Settings

__all__ = ["Code", "Finding", "Fix", "Module", "Phase", "Settings", "Value", "per_module"]
