"""One attribution less another explains the difference of the two models, or is refused."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.ensemble import GradientBoostingRegressor, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import naze

X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 4)), [f"r{i}" for i in range(40)], list("abcd"))
Y = X["a"] * X["b"] + X["c"] - X["d"]
OLD = LinearRegression().fit(X[["d", "b", "a"]], Y)
NEW = GradientBoostingRegressor(n_estimators=10).fit(X[["a", "b", "c"]], Y)


def explained(model, rows=X, **options):
    return naze.shap(model, rows, **{"background": X} | options)


def gap(rows):
    return NEW.predict(rows[["a", "b", "c"]]) - OLD.predict(rows[["d", "b", "a"]])


@pytest.fixture(scope="module")
def expected():
    return explained(gap, method="exact")


@given(st.permutations(range(40)), st.permutations("abcd"))
def test_it_is_the_shap_of_the_gap_in_any_order_of_rows_and_columns(expected, rows, columns):
    difference = explained(NEW) - explained(OLD, X.iloc[rows][columns])
    pd.testing.assert_frame_equal(difference.to_frame(), expected.to_frame(), atol=1e-9)
    np.testing.assert_allclose(difference.base_values + difference.values.sum(1), gap(X))
    np.testing.assert_array_equal(difference.data, X)


def test_interactions_and_single_rows_subtract(expected):
    pairs = [naze.shap_interactions(model, X[:3], background=X) for model in (NEW, OLD, gap)]
    np.testing.assert_allclose((pairs[0] - pairs[1]).values, pairs[2].values, atol=1e-9)
    one = explained(NEW).loc["r7"] - explained(OLD).loc["r7"]
    np.testing.assert_allclose(one.values, expected.values[7], atol=1e-9)
    assert one.diagnostics["old_prediction"] == pytest.approx(OLD.predict(X[["d", "b", "a"]])[7])


@pytest.mark.parametrize("lang", ["en", "ja"])
def test_it_saves_prints_and_draws_as_a_difference(lang, tmp_path):
    labels = np.digitize(Y, [-1, 1])
    for y in (labels, labels > 0):
        new, old = (explained(LogisticRegression(C=c).fit(X, y)) for c in (1, 0.01))
        (new - old).save(tmp_path / "d.npz")
        loaded = naze.load(tmp_path / "d.npz")
        with naze.language(lang):
            for shown in (loaded, loaded[3], loaded.by("a", bins=2), loaded.importance()):
                ax = shown.plot()
                assert {"en": "difference", "ja": "差"}[lang] in (ax.get_xlabel() + ax.get_ylabel()).lower()
                assert not any("%" in text.get_text() for text in ax.texts)  # a difference of log-odds is no chance
            assert repr(loaded) == repr(new - old) and "<table>" in loaded[3]._repr_html_()


def test_what_cannot_be_compared_is_refused():
    new = explained(NEW)
    line, forest = LogisticRegression().fit(X, Y > 0), RandomForestClassifier(3).fit(X, Y > 0)
    for first, second, said in [
        (new, explained(OLD, X[:30]), "Only one of the two has the rows 'r30'"),
        (new, explained(OLD, X.assign(b=-X["b"])), "In row r0, 'b' is"),
        (new, explained(OLD, background=X[:9]), "same background"),
        (new, naze.shap(NEW, X), "differ in absent"),
        (new, naze.lime(OLD, X[:2], background=X), "Only SHAP values"),
        (new, explained(OLD)[:, ["a", "b"]], "was cut"),
        (new, explained(NEW, groups={"ab": ["a", "b"]}), "same groups"),
        (new, explained(lambda rows: rows[:, 0], X.to_numpy(), background=X.to_numpy()), "share no feature"),
        (explained(line), explained(forest), "scale='probability'"),
        (explained(line), explained(line, target=False), "same target"),
    ]:
        with pytest.raises(naze.NazeError, match=said):
            first - second
    with pytest.raises(naze.ArgumentError, match="is_difference"):
        naze.concat([new, new - new])


def test_two_backgrounds_of_one_size_are_told_apart_also_after_saving(tmp_path):
    rows = pd.DataFrame({"size": np.linspace(0, 1, 40), "plan": ["basic", "pro"] * 20})

    def against(background):
        return naze.shap(lambda frame: frame["size"] * (frame["plan"] == "pro"), rows[:2], background=background)

    against(rows[:20]).save(tmp_path / "old.npz")
    old = naze.load(tmp_path / "old.npz")
    with pytest.raises(naze.ArgumentError, match="backgrounds differ in 'size',"):
        against(rows[20:]) - old
    with pytest.raises(naze.ArgumentError, match="backgrounds differ in 'plan',"):
        against(rows[:20].assign(plan="pro")) - old
    same_rows = rows[:20][::-1].astype({"size": "float32", "plan": "category"})
    assert np.abs((against(same_rows) - old).values).max() < 1e-6


def test_two_losses_subtract_only_against_the_same_truths(tmp_path):
    truth = (Y > 0).astype(int)
    words = truth.map({0: "no", 1: "yes"})
    numbered, named = LogisticRegression().fit(X, truth), LogisticRegression().fit(X, words)
    explained(numbered, X[::-1], y=truth, scale="loss").save(tmp_path / "old.npz")
    old = naze.load(tmp_path / "old.npz")
    for model, same, other in ((numbered, truth, 1 - truth), (named, words, words.where(X["a"] > 0, "no"))):
        np.testing.assert_allclose((explained(model, y=same, scale="loss") - old).values, 0, atol=1e-9)
        with pytest.raises(naze.DataError, match="same y="):
            explained(model, y=other, scale="loss") - old
    with pytest.raises(naze.DataError, match="In row r3, y is"):
        explained(OLD, y=Y, scale="loss")[3] - explained(OLD, y=Y + 1, scale="loss")[3]
