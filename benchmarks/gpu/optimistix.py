"""optimistix's BFGS with the Hessian, as one program, which is vmapped over a batch."""

import jax

from benchmarks.gpu.problems import to_device
from benchmarks.peers import optimistix_solver

__all__ = ["solver", "to_device"]


def solver(problem):
    model, start = problem.model, to_device(problem.start())
    compiled = optimistix_solver(model.loss, model.estimates, problem.batched)

    def solve(data, tolerance):
        with jax.enable_x64(True):
            return jax.device_get(compiled(start, data, tolerance))[0]

    return solve
