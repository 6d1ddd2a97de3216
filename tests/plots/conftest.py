import numpy as np
import pytest
from matplotlib.figure import Figure

import mlefit as ml


@pytest.fixture
def ax():
    return Figure().subplots()


@pytest.fixture(scope="session")
def sample():
    return np.random.default_rng(0).normal(size=50)


@pytest.fixture(scope="session")
def normal(sample):
    return ml.Normal().fit(sample, start={"mu": -1.0, "sigma": 2.0})


@pytest.fixture(scope="session")
def legend_of():
    return lambda ax: [text.get_text() for text in ax.get_legend().get_texts()]
