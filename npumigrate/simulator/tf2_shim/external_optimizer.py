"""`tf.contrib.opt.ScipyOptimizerInterface`, which TensorFlow 2 dropped."""

from __future__ import annotations

from typing import Any

import numpy as np
import tensorflow.compat.v1 as tf


class ScipyOptimizerInterface:
    """Minimises a loss with `scipy.optimize.minimize`, which sees all the variables as one vector."""

    def __init__(
        self,
        loss: Any,
        var_list: Any = None,
        equalities: Any = None,
        inequalities: Any = None,
        var_to_bounds: Any = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._loss = loss
        self._vars = list(tf.trainable_variables() if var_list is None else var_list)
        self._bounds = var_to_bounds
        self._packed_loss_grad = self._gradient(loss)
        self._constraints = [
            (kind, tensor, self._gradient(tensor))
            for kind, tensors in (("eq", equalities), ("ineq", inequalities))
            for tensor in tensors or ()
        ]
        self._new_values = [tf.placeholder(variable.dtype.base_dtype) for variable in self._vars]
        self._assignments = [variable.assign(value) for variable, value in zip(self._vars, self._new_values)]

    def minimize(
        self,
        session: Any = None,
        feed_dict: Any = None,
        fetches: Any = None,
        step_callback: Any = None,
        loss_callback: Any = None,
        **run_kwargs: Any,
    ) -> None:
        session = session or tf.get_default_session()

        def run(tensors: Any, vector: Any) -> Any:
            return session.run(tensors, {**dict(zip(self._vars, self._split(vector))), **(feed_dict or {})})

        def loss_and_gradient(vector: Any) -> tuple[Any, Any]:
            loss, gradient, *fetched = run([self._loss, self._packed_loss_grad, *(fetches or ())], vector)
            if loss_callback:
                loss_callback(*fetched)
            return loss, gradient.astype("float64")

        def function_of(tensor: Any) -> Any:
            return lambda vector: run(tensor, vector)

        best = self._minimize(
            initial_val=np.concatenate([np.ravel(value) for value in session.run(self._vars)]),
            loss_grad_func=loss_and_gradient,
            callback=step_callback,
            constraints=[
                {"type": kind, "fun": function_of(tensor), "jac": function_of(gradient)}
                for kind, tensor, gradient in self._constraints
            ],
        )
        session.run(self._assignments, dict(zip(self._new_values, self._split(best))), **run_kwargs)

    def _minimize(self, initial_val: Any, loss_grad_func: Any, **arguments: Any) -> Any:
        import scipy.optimize  # type: ignore[import-untyped]

        arguments = {"method": "L-BFGS-B", "bounds": self._packed_bounds(), **arguments, **self.optimizer_kwargs}
        return scipy.optimize.minimize(loss_grad_func, initial_val, jac=True, **arguments).x

    def _gradient(self, tensor: Any) -> Any:
        gradients = tf.gradients(tensor, self._vars, unconnected_gradients="zero")
        return tf.concat([tf.reshape(gradient, [-1]) for gradient in gradients], 0)

    def _split(self, vector: Any) -> list[Any]:
        ends = np.cumsum([variable.shape.num_elements() for variable in self._vars])
        parts = np.split(vector, ends[:-1])
        return [part.reshape(variable.shape.as_list()) for part, variable in zip(parts, self._vars)]

    def _packed_bounds(self) -> list[tuple[float, float]] | None:
        if self._bounds is None:
            return None
        pairs: list[tuple[float, float]] = []
        for variable in self._vars:
            limits = self._bounds.get(variable, (-np.inf, np.inf))
            lower, upper = (np.broadcast_to(limit, variable.shape.as_list()).ravel() for limit in limits)
            pairs += zip(lower, upper)
        return pairs
