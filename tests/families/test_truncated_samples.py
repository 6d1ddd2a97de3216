import numpy as np
import pytest
from scipy import stats

import mlefit as ml


@pytest.mark.parametrize("window", [(-1, 2), (0.1, 0.3), (3, np.inf), (-np.inf, -8)])
def test_a_sample_follows_the_truncated_law(window):
    sample = ml.Normal(0, 1).sample(4000, seed=0, truncated=window)
    assert stats.kstest(sample, stats.truncnorm(*window).cdf).pvalue > 0.01


def test_counts_include_the_ends_of_their_window():
    counts = ml.Poisson(2.0).sample(20_000, seed=0, truncated=(1, 3))
    expected = stats.poisson(2).pmf([1, 2, 3])
    shares = np.bincount(counts.astype(int)) / len(counts)
    np.testing.assert_allclose(shares, [0, *expected / expected.sum()], atol=0.01)


def test_each_row_may_have_its_own_window():
    entry = np.linspace(-2, 4, 4000)
    sample = ml.Normal(0, 1).sample(4000, seed=0, truncated=(entry, np.inf))
    assert stats.kstest(stats.norm.sf(sample) / stats.norm.sf(entry), "uniform").pvalue > 0.01


def test_a_similar_size_compiles_nothing(compilations):
    ml.Exponential(1.0).sample(100, seed=0)
    compilations.clear()
    for size in (101, (2, 51)):
        ml.Exponential(1.0).sample(size, seed=0, truncated=(0, 2))
    assert not compilations


@pytest.mark.parametrize(
    ("window", "message"),
    [((2, 1), "too little"), ((50, 51), "too little"), (([0, 1], 2), "broadcast"), (1, "pair")],
)
def test_a_bad_window_is_refused(window, message):
    with pytest.raises(ml.InputError, match=message):
        ml.Normal(0, 1).sample(4000, truncated=window)
