"""A data frame as the likelihood sees it."""

from __future__ import annotations

from typing import Any

import jax


class Frame(dict[Any, Any]):
    """A mapping of columns. Its ``len`` is refused: a frame's counts rows, and a dict's columns."""

    def __len__(self) -> int:
        raise TypeError("a frame arrives as a dict of columns. For its rows, use len(data[name]).")

    def __bool__(self) -> bool:
        return True


jax.tree_util.register_pytree_node(
    Frame,
    lambda frame: (list(frame.values()), tuple(frame.keys())),
    lambda keys, columns: Frame(zip(keys, columns, strict=True)),
)
