"""Design matrices: formulaic's own, from any frame, and with the same coding on new rows."""

import subprocess
import sys

import jax
import numpy as np
import pytest

import mlefit as ml

pd = pytest.importorskip("pandas")
formulaic = pytest.importorskip("formulaic")

N = 60
FORMULAS = [
    "x * g + C(h):x",
    "0 + g:C(h) + flag + 2.5:x",
    "bs(x, df=4) + poly(x, 2):g + center(x):scale(h)",
    "C(g, contr.sum) + C(h, contr.treatment(2)) + I(x ** 2) + np.log(h)",
    "`odd name` + Q('odd name'):x + log(`odd name`)",
]


@pytest.fixture
def columns(rng):
    return {
        "x": rng.normal(size=N),
        "g": rng.choice(["b", "c", "a"], N).tolist(),
        "h": rng.integers(1, 4, N),
        "flag": rng.random(N) < 0.5,
        "odd name": rng.random(N),
    }


def assert_same(design, other):
    assert design.names == other.names
    np.testing.assert_array_equal(design.matrix, other.matrix)


@pytest.mark.parametrize("formula", FORMULAS)
def test_equals_formulaic_and_keeps_its_coding(columns, formula):
    frame = pd.DataFrame(columns)
    design, expected = ml.design(formula, frame), formulaic.model_matrix(formula, frame)
    assert design.names == list(expected.columns)
    assert design.matrix.flags.c_contiguous
    np.testing.assert_allclose(design.matrix, expected.to_numpy(float), atol=1e-14)
    np.testing.assert_allclose(design.encode(frame[5:7]), design.matrix[5:7], atol=1e-14)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_any_frame(columns, library):
    module, formula = pytest.importorskip(library), "x * g + C(h) + flag + I((h * 100) ** 2)"
    if library == "pandas":
        frame = pd.DataFrame(columns, index=np.arange(N)[::-1] // 2).iloc[:, ::-1]
        unused = pd.CategoricalDtype(["a", "unused", "b", "c"])
        frames = [frame, frame.convert_dtypes(), frame.astype(object)]
        frames += [frame.astype({"g": unused, "h": kind}) for kind in ("int8", "float32")]
    elif library == "polars":
        frame = module.DataFrame(columns)
        kinds = module.String, module.Categorical, module.Enum(["a", "unused", "b", "c"])
        frames = [frame.cast({"g": kind}) for kind in kinds]
    else:
        coded = module.array(columns["g"]).dictionary_encode()
        frames = [module.table(columns), module.table(columns | {"g": coded})]
    for frame in frames:
        assert_same(ml.design(formula, frame), ml.design(formula, columns))


def test_a_declared_order_sets_the_baseline(columns):
    design = ml.design("g", {"g": pd.Categorical(columns["g"], ["c", "a", "b"])})
    assert design.names == ["Intercept", "g[T.a]", "g[T.b]"]
    numbers = ml.design("h", {"h": pd.Categorical(columns["h"])})
    np.testing.assert_array_equal(numbers.encode({"h": [3.0]}), [[1, 0, 1]])


def test_formulas_see_the_callers_variables(columns):
    power, C, x = 3, "not the function", "not the column"  # noqa: F841
    design = ml.design("0 + I(x ** power) + C(h)", columns)
    np.testing.assert_allclose(design.encode({"x": 2, "h": 1, "power": 9}), [[8, 1, 0, 0]])


@pytest.mark.filterwarnings("ignore:Data has categories", "ignore:Constructing a Categorical")
def test_no_row_is_lost_silently(columns):
    with pytest.raises(ml.InputError, match=r"Column 'g' is missing in row 1\. [^,]*$"):
        ml.design("g", {"g": ["a", None, "b"]})
    with pytest.raises(ml.InputError, match="unseen level 'c'"):
        ml.design("C(g, levels=['a', 'b'])", columns)
    with pytest.raises(ml.InputError, match="has no level in rows"):
        ml.design("pd.cut(x, [0, 1, 9])", columns)
    with pytest.raises(ml.InputError, match="datetime64"):
        ml.design("day", {"day": pd.date_range("2020-01-01", periods=3)})


def test_a_custom_likelihood_gets_the_names(columns):
    design = ml.design("flag ~ x + g", columns)

    def loglik(p, data):
        return jax.nn.log_sigmoid((2 * data[1] - 1) * (data[0] @ p["beta"]))

    fit = ml.fit(loglik, {"beta": design.start}, (design.matrix, design.response))
    same = ml.regress("flag ~ x + g", columns, ml.Bernoulli())
    assert fit.names == same.names
    np.testing.assert_allclose(fit.params["beta"], same.params["beta"], atol=1e-6)


def test_the_extra_is_imported_only_on_use():
    check = "import sys, mlefit; assert not {'formulaic', 'pandas'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", check], check=True)
