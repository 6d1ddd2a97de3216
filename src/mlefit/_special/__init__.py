"""Special functions that stay accurate, and twice differentiable, in the far tails."""
