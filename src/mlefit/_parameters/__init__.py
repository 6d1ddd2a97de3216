"""Named, constrained parameters, and the flat coordinates that stand for them."""
