"""A chart of mlefit's speed over the fastest peer's, with a panel for each large target."""

from matplotlib.figure import Figure

from benchmarks.models.statements import MODELS
from benchmarks.models.tables import TARGETS

_AHEAD, _BEHIND = "#2b6cb0", "#c05621"


def draw(results, path):
    names = [name for name, model in MODELS.items() if model.independent_rows]
    targets = [target for target in TARGETS if target.n in (1_000_000, 10_000_000)]
    figure = Figure(figsize=(10, 7.5), layout="constrained")
    figure.get_layout_engine().set(hspace=0.06, w_pad=0.1, h_pad=0.08)
    figure.suptitle("Times faster than the fastest peer, which is named", fontweight="bold")
    for target, axes in zip(targets, figure.subplots(2, 2, sharey=True).flat, strict=True):
        longest = target.ratio
        for name, ours, peer in target.races(results):
            if peer:
                ratio = peer[target.call] / ours
                bar = axes.barh(
                    names.index(name), ratio, 0.7, color=_AHEAD if ratio >= 1 else _BEHIND
                )
                label = f"{ratio:.1f}  {peer['tool']}"
                backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
                axes.bar_label(bar, [label], padding=4, fontsize=9, bbox=backing)
                longest = max(longest, ratio)
        axes.axvline(1, color="0.3", linewidth=0.8, label="as fast as the peer")
        axes.axvline(target.ratio, color="0.3", linewidth=1.2, linestyle="--", label="target")
        axes.set_title(target.title, loc="left", fontsize=11)
        axes.set_yticks(range(len(names)), [MODELS[name].title for name in names])
        axes.set(xlim=(0, 1.45 * longest), ylim=(len(names) - 0.4, -0.6))
        axes.tick_params(left=False)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower right", ncols=2, frameon=False
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=110)
