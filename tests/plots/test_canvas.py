"""Labels, legends, global state and the optional import."""

import subprocess
import sys

import matplotlib
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure

import mlefit as ml

NAMES = ["cost $ per $unit", "_hidden", r"$\nonsense{ \$ 5$"]


def test_names_are_drawn_as_written(normal, sample, monkeypatch):
    drawn = {}

    def draw_text(self, gc, x, y, text, prop, angle, ismath=False, mtext=None):
        drawn.setdefault(text, []).append(ismath)

    def loglik(p, x):
        return ml.Normal(p[NAMES[0]], p[NAMES[2]]).logpdf(x)

    monkeypatch.setattr(RendererAgg, "draw_text", draw_text)
    fit = ml.fit(loglik, {NAMES[0]: 0.0, NAMES[2]: ml.positive(1.0)}, sample)
    series = ml.Normal().fit(pd.Series(sample, name=NAMES[0]))
    axes = iter((figure := Figure()).subplots(5))
    ml.plot.density(series, label=NAMES[1], ax=next(axes))
    ml.plot.probability(series, label=NAMES[2], ax=next(axes))
    ml.plot.profile(fit, NAMES[0], ax=next(axes))
    ml.plot.surface(fit, NAMES[0], NAMES[2], 5, 5, ax=next(axes))
    ml.plot.convergence(dict.fromkeys(NAMES, normal), normal.params, ax=next(axes))
    FigureCanvasAgg(figure).draw()
    assert [drawn[name] for name in NAMES] == [[False] * count for count in (5, 2, 3)]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({"text.usetex": True}, r"5\% \$a\_b\$"), ({"text.parse_math": False}, "5% $a_b$")],
)
def test_escapes_follow_the_users_settings(normal, ax, legend_of, settings, expected):
    with matplotlib.rc_context(settings):
        ml.plot.density(normal, label="5% $a_b$", ax=ax)
    assert legend_of(ax)[-1] == expected


def test_fits_on_the_same_axes_share_a_legend(normal, ax, legend_of):
    for name in ("first", "second"):
        ml.plot.density(normal, label=name, ax=ax)
    assert sorted(legend_of(ax)) == ["data", "first", "second"]
    assert ax.lines[0].get_color() != ax.lines[1].get_color()


def test_no_global_state_changes(normal, ax):
    figures, settings = pyplot.get_fignums(), dict(matplotlib.rcParams)
    ml.plot.probability(normal, ax=ax)
    ml.plot.surface(normal, "mu", "sigma", 5, 5, ax=Figure().subplots())
    assert pyplot.get_fignums() == figures
    own = ml.plot.density(normal)
    assert pyplot.get_fignums() == [*figures, own.figure.number]
    pyplot.close(own.figure)
    assert dict(matplotlib.rcParams) == settings


def test_a_missing_matplotlib_names_the_extra(normal, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match=r"\[plot\]"):
        ml.plot.density(normal)


def test_importing_mlefit_leaves_matplotlib_alone():
    code = "import sys, mlefit; mlefit.plot.density; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"
