"""``density`` and ``probability``: the drawn numbers, against NumPy's and SciPy's."""

import pickle

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import stats

import mlefit as ml


def bars(ax):
    """The edges and the heights."""
    edges = [bar.get_x() for bar in ax.patches]
    edges.append(edges[-1] + ax.patches[-1].get_width())
    return np.array(edges), np.array([bar.get_height() for bar in ax.patches])


@pytest.fixture(scope="module")
def lifetimes():
    life, end = np.random.default_rng(0).uniform([0, 0], [3, 4], (50, 2)).T
    time, event = np.minimum(life, end), life < end
    survey = stats.ecdf(stats.CensoredData.right_censored(time, ~event))
    return ml.Weibull().fit(time, event=event), np.sort(time[event]), survey.cdf.evaluate


@pytest.fixture(scope="module")
def counts():
    k = np.random.default_rng(0).geometric(0.4, 300)
    return ml.Geometric().fit(k[k > 1], truncated=(2, np.inf)), k[k > 1]


def test_a_plain_histogram_and_density(normal, sample, ax):
    assert ml.plot.density(normal, bins=7, ax=ax) is ax
    heights, edges = np.histogram(sample, 7, density=True)
    assert_allclose(np.concatenate(bars(ax)), [*edges, *heights], atol=1e-12)
    x, y = ax.lines[0].get_data()
    assert_allclose(y, stats.norm.pdf(x, sample.mean(), sample.std()), rtol=1e-5)


def test_a_complete_sample_is_at_hazens_positions_on_normal_paper(normal, sample, ax):
    assert ml.plot.probability(normal, ax=ax) is ax
    x, y = ax.lines[0].get_data()
    assert_allclose([x, y], [np.sort(sample), (np.arange(50) + 0.5) / 50])
    heights = ax.yaxis.get_transform().transform(y[1:-1])
    assert_allclose(heights, stats.norm.ppf(y[1:-1], sample.mean(), sample.std()), atol=1e-3)


def test_weights_count_as_repeats_and_missing_rows_as_absent(sample, rng, ax):
    weights, x = rng.integers(0, 4, 50), np.append(np.nan, sample[1:])
    fit = ml.Normal().fit(x, freq_weights=weights, missing="drop")
    edges, heights = bars(ml.plot.density(fit, bins=np.arange(-3, 4), ax=ax))
    assert_allclose(heights, np.histogram(x[1:].repeat(weights[1:]), edges, density=True)[0])


def test_censored_bars_have_kaplan_meier_areas(lifetimes, ax):
    fit, _, cdf = lifetimes
    edges, heights = bars(ml.plot.density(fit, bins=[0, 0.5, 1, 2], ax=ax))
    assert_allclose(heights * np.diff(edges), np.diff(cdf(edges)))
    assert f"{100 * (1 - cdf(2)):.2g}% beyond" in ax.get_legend().get_texts()[0].get_text()


def test_censored_points_are_halfway_up_the_jumps_on_weibull_paper(lifetimes, ax):
    fit, failures, cdf = lifetimes
    points, line = ml.plot.probability(fit, ax=ax).lines
    assert_allclose(points.get_data(), [failures, (cdf(failures) + cdf(failures - 1e-9)) / 2])
    shape, scale = fit.params.values()
    x, y = line.get_data()
    assert_allclose(y, stats.weibull_min.cdf(x, shape, scale=scale))
    shares = np.array([0.05, 0.3, 0.8])
    heights = ax.yaxis.get_transform().transform(shares)
    assert ax.get_xscale() == "log"
    assert_allclose(heights, np.log(-np.log1p(-shares)) / shape + np.log(scale), atol=1e-3)


def test_binned_data_keeps_its_bins(sample, ax):
    sample = 2 * abs(sample)
    fit = ml.Exponential().fit(ml.censored(np.floor(sample), np.floor(sample) + 1))
    edges, heights = bars(ml.plot.density(fit, ax=ax))
    assert_allclose(edges, np.arange(6))
    assert_allclose(heights, np.histogram(sample, edges)[0] / 50)
    points = ml.plot.probability(fit, ax=Figure().subplots()).lines[0]
    assert_allclose(points.get_data(), [edges[1:-1], heights.cumsum()[:-1]])


def test_truncated_counts_have_a_bar_each_and_renormalised_probabilities(counts, ax):
    fit, k = counts
    edges, heights = bars(ml.plot.density(fit, ax=ax))
    assert_allclose(edges, np.arange(1, k.max() + 1) + 0.5)
    assert_allclose(heights, np.bincount(k)[2:] / len(k))
    law, (x, y) = stats.geom(fit.params["p"]), ax.lines[0].get_data()
    assert_allclose(y, law.pmf(x) / law.sf(1))
    assert "from 2" in ax.get_ylabel()


def test_wide_bars_of_counts_show_the_mean_probability(counts, ax):
    fit, k = counts
    _, heights = bars(ml.plot.density(fit, bins=[1, 3, 7], ax=ax))
    law = stats.geom(fit.params["p"])
    assert_allclose(heights, [np.mean(k <= 3) / 2, np.mean((k > 3) & (k <= 7)) / 4])
    assert_allclose(ax.lines[0].get_ydata(), np.diff(law.cdf([1, 3, 7])) / [2, 4] / law.sf(1))


def test_counts_are_compared_at_the_top_of_each_step(counts, ax):
    fit, k = counts
    points, line = ml.plot.probability(fit, ax=ax).lines
    assert_allclose(points.get_ydata(), [np.mean(k <= x) for x in points.get_xdata()])
    law = stats.geom(fit.params["p"])
    assert_allclose(line.get_ydata(), 1 - law.sf(line.get_xdata()) / law.sf(1))


def test_a_mixture_shows_its_components(sample, ax):
    fit = ml.Mixture(ml.Normal(0, 1), ml.Normal(4, 1)).fit(sample + 4 * (np.arange(50) < 15))
    total, *parts = ml.plot.density(fit, ax=ax).lines
    expected = fit.params["weights"][:, None] * stats.norm.pdf(total.get_xdata(), [[0], [4]])
    assert_allclose([part.get_ydata() for part in parts], expected)
    assert_allclose(total.get_ydata(), expected.sum(axis=0))


def test_extra_zeros_are_stated_and_not_drawn_as_a_density(sample, ax, legend_of):
    fit = ml.ZeroInflated(ml.Exponential(1.0)).fit(abs(sample) * (np.arange(50) >= 10))
    edges, heights = bars(ml.plot.density(fit, ax=ax))
    assert heights @ np.diff(edges) == pytest.approx(0.8)
    x, y = ax.lines[0].get_data()
    assert_allclose(y, 0.8 * np.exp(-x), rtol=1e-5)
    assert all("20.0% at 0" in label for label in legend_of(ax))


def test_an_outlier_does_not_squeeze_the_histogram(sample, ax, legend_of):
    edges, _ = bars(ml.plot.density(ml.Normal().fit(np.append(np.tile(sample, 2), 1e6)), ax=ax))
    assert edges[-1] < 10
    assert legend_of(ax)[0] == "data (0.99% beyond the bars)"


def test_a_million_rows_make_few_marks_and_keep_their_extremes(rng, ax):
    x = np.sort(rng.normal(size=10**6))
    values, positions = ml.plot.probability(ml.Normal().fit(x), ax=ax).lines[0].get_data()
    assert len(values) <= 2000
    assert_allclose(values[[0, 1, -2, -1]], x[[0, 1, -2, -1]])
    assert_allclose(positions, (np.searchsorted(x, values) + 0.5) / len(x))


@pytest.mark.parametrize("plot", [ml.plot.density, ml.plot.probability])
def test_what_has_no_one_distribution_is_refused(plot, normal, sample):
    for fit, message in [
        (pickle.loads(pickle.dumps(normal)), "needs the fit of a family"),
        (ml.Normal(sigma=1 + abs(sample)).fit(sample), "differs by row"),
        (ml.Normal().fit(np.ones(50), on_failure="return"), "a fit that converged"),
    ]:
        with pytest.raises(ml.InputError, match=message):
            plot(fit)


@pytest.mark.parametrize("bins", [0, 2.5, [1], [2, 1], [0, np.inf]])
def test_bad_bins_are_refused(normal, bins):
    with pytest.raises(ml.InputError, match="bins must be"):
        ml.plot.density(normal, bins=bins)
