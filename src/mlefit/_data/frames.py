"""A data frame as the likelihood sees it."""

from __future__ import annotations

from typing import Any

import jax


class Frame(dict[Any, Any]):
    """A mapping of columns. Its ``len`` is refused: a frame's counts rows, and a dict's columns."""

    def __len__(self) -> int:
        raise TypeError("a frame arrives as a dict of columns. For its rows, use len(data[name]).")

    def __getitem__(self, key: Any) -> Any:
        """A list of names gives those columns as a matrix."""
        if isinstance(key, list):
            return jax.numpy.column_stack([self[name] for name in key])
        return super().__getitem__(key)

    def __matmul__(self, other: Any) -> Any:
        raise TypeError(
            "a frame arrives as a dict of columns. For a matrix, write data[['a', 'b']], or pass "
            "frame.to_numpy(float)."
        )

    def __bool__(self) -> bool:
        return True


jax.tree_util.register_pytree_node(
    Frame,
    lambda frame: (list(frame.values()), tuple(frame.keys())),
    lambda keys, columns: Frame(zip(keys, columns, strict=True)),
)
