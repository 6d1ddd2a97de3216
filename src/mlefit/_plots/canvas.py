"""Axes, labels and legends, in which a user's names stay plain text."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from mlefit._errors import import_extra
from mlefit._reports.tables import LATEX_ESCAPES

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INK, GREY, PALE = "0.15", "0.5", "0.85"


def axes(ax: Axes | None) -> Axes:
    """The user's axes, or those of a new figure that fits a column of a paper."""
    if ax is not None:
        return ax
    import_extra("matplotlib", "plot")
    from matplotlib import pyplot

    _, new = pyplot.subplots(figsize=(4.8, 3.4), layout="constrained")
    new.spines[["top", "right"]].set_visible(False)
    return new


def plain(text: object) -> str:
    """Text that is drawn as written.

    Escapes are used, as ``parse_math=False`` would also stick to a label that the user sets later.
    """
    from matplotlib import rcParams

    if rcParams["text.usetex"]:
        return str(text).translate(str.maketrans(LATEX_ESCAPES | {"\n": "\n"}))
    return str(text).replace("$", r"\$") if rcParams["text.parse_math"] else str(text)


def percent(share: float) -> str:
    return f"{100 * share:.8g}%"


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set(xlabel=plain(x), ylabel=plain(y))


def legend(ax: Axes, artists: Sequence[Any], loc: Any = "best") -> None:
    """List these after whatever the axes already show, with each label once."""
    earlier = [own for own in ax.get_legend_handles_labels()[0] if own not in artists]
    by_label = {artist.get_label(): artist for artist in [*earlier, *artists]}
    # Texts are filled in afterwards, since matplotlib may skip one that starts with an underscore.
    box = ax.legend(
        by_label.values(), [""] * len(by_label), loc=loc, edgecolor="none", fontsize="small"
    )
    for text, label in zip(box.get_texts(), by_label, strict=True):
        text.set_text(label)


def log_scale(ax: Axes, low: float, high: float) -> None:
    """A logarithmic x axis with ticks such as 20 and 500, unless it is too wide for them."""
    from matplotlib import ticker

    ax.set_xscale("log")
    if high < 1e5 * low:
        steps = (1, 2, 5) if high < 300 * low else (1,)
        is_narrow = high < 8 * low
        ax.xaxis.set_major_locator(
            ticker.MaxNLocator(5, steps=[1, 2, 5]) if is_narrow else ticker.LogLocator(subs=steps)
        )
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(ticker.NullFormatter())
