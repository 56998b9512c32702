"""How a file trains: its train ops, their optimizers, and the calls that compute their gradients."""

from npumigrate.frameworks.training.gradients import SCALED_GRADIENTS, assignments_of, gradient_sources, is_tf_gradients
from npumigrate.frameworks.training.ops import TrainOp, library_trainers, train_ops
from npumigrate.frameworks.training.optimizers import (
    NPU_SCALER,
    TENSORFLOW_SCALERS,
    Optimizer,
    OptimizerKind,
    names_loss_scale,
    optimizer_of,
)

__all__ = [
    "NPU_SCALER",
    "SCALED_GRADIENTS",
    "TENSORFLOW_SCALERS",
    "Optimizer",
    "OptimizerKind",
    "TrainOp",
    "assignments_of",
    "gradient_sources",
    "is_tf_gradients",
    "library_trainers",
    "names_loss_scale",
    "optimizer_of",
    "train_ops",
]
