import dataclasses
import datetime
import json
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier

import naze


@pytest.fixture(scope="module")
def iris():
    data = load_iris(as_frame=True)
    X = data.data.set_axis(list("abcd"), axis=1)[::5]
    return RandomForestClassifier(5, random_state=0).fit(X, data.target_names[data.target][::5]), X


def assert_same(a, b):
    assert type(a) is type(b)
    for field in dataclasses.fields(a):
        left, right = getattr(a, field.name), getattr(b, field.name)
        if isinstance(left, np.ndarray) and left.dtype == object:
            assert left.shape == right.shape and list(map(repr, left.flat)) == list(map(repr, right.flat))
        else:
            np.testing.assert_equal(left, right)


def test_indexing_follows_numpy_and_takes_names(iris):
    a = naze.shap(*iris)
    for key, plain in [
        (3, 3),
        (np.s_[2:9:2], np.s_[2:9:2]),
        (iris[1]["a"] > 6, (iris[1]["a"] > 6).to_numpy()),
        ("c", np.s_[:, 2]),
        (["d", "a"], np.s_[:, [3, 0]]),
        ("virginica", np.s_[..., 2]),
        (np.s_[-1, "b", "setosa"], np.s_[-1, 1, 0]),
        (np.s_[..., ["virginica", "setosa"]], np.s_[..., [2, 0]]),
    ]:
        np.testing.assert_array_equal(a[key].values, a.values[plain])
        assert repr(a[key]).startswith("Attribution")
    one = a[1]["versicolor"]
    assert one.base_values + one.values.sum() == pytest.approx(one.prediction)
    assert one["c"].data == iris[1].iloc[1, 2]
    for key in ("e", 99, np.s_[0, 0, 0, 0]):
        with pytest.raises(naze.NazeError):
            a[key]


def test_interactions_slice_on_both_axes(iris):
    pairs = naze.shap_interactions(*iris, target="virginica")
    np.testing.assert_array_equal(pairs[:, "a", "c"].values, pairs.values[:, 0, 2])
    np.testing.assert_array_equal(pairs[["c", "a"]].values, pairs.values[:, [2, 0]][:, :, [2, 0]])
    np.testing.assert_allclose(pairs.importance().values, naze.shap(*iris).importance()[:, "virginica"].values)


def test_frames_keep_the_index_and_name_every_axis(iris):
    a = naze.shap(*iris)
    assert a.to_frame().loc[(10, "setosa"), "c"] == a.values[2, 2, 0]
    assert a["setosa"].to_frame().index.equals(iris[1].index)
    assert a[2].to_frame().shape == (3, 4)
    assert naze.shap_interactions(*iris).to_frame().loc[(5, "d", "virginica"), "c"] != 0
    ranked = a["setosa"].importance().to_frame()["importance"]
    pd.testing.assert_series_equal(ranked, a["setosa"].to_frame().abs().mean()[ranked.index], check_names=False)
    assert ranked.is_monotonic_decreasing


def test_shap_draws_what_to_shap_gives(iris):
    import shap

    converted = naze.shap(*iris).to_shap()
    assert converted.shape == (30, 4, 3)
    shap.plots.waterfall(converted[0, :, 1], show=False)
    shap.plots.beeswarm(converted[:, :, "setosa"], show=False)


def test_concat_undoes_slicing_and_refuses_other_quantities(iris):
    a = naze.shap(*iris)
    assert_same(naze.concat([a[:4], a[4], a[5:, ::-1]]), a)
    with pytest.raises(naze.ArgumentError, match="differ in absent"):
        naze.concat([a, naze.shap(*iris, background=iris[1])])


def test_saving_keeps_everything(iris, customers, pipeline, tmp_path):
    X, y = customers
    a = naze.shap(pipeline, X, groups={"who": ["plan", "tenure"]}, target=y)
    cells = [pd.Timestamp("2024-03-01 09:00", tz="Asia/Tokyo"), datetime.date(2024, 1, 2), pd.Timedelta("3h"), 2**70]
    cells += [Decimal("1.10"), pd.Interval(0.5, 2.0), pd.Period("2024-03"), b"\0", True, np.nan, "nan", "x\0"]
    odd = dataclasses.replace(a[:3], data=np.array(cells, object).reshape(3, 4))
    for result in (a, a[3], a[:0], a["who"], odd, a.importance(), naze.shap_interactions(*iris)):
        result.save(tmp_path / "why")
        assert_same(naze.load(tmp_path / "why"), result)
    assert [path.name for path in tmp_path.iterdir()] == ["why"]


def test_damaged_newer_and_oversized_files_are_refused(iris, tmp_path):
    path = tmp_path / "why.npz"
    naze.shap(*iris).save(path)
    whole = path.read_bytes()
    for damaged in (whole[:-200], whole[:500] + bytes(30_000_000) + whole[550:], b""):
        path.write_bytes(damaged)
        with pytest.raises(naze.FileError, match="damaged"):
            naze.load(path)
    np.savez(path, naze=np.frombuffer(json.dumps({"version": 3}).encode(), np.uint8))
    with pytest.raises(naze.FileError, match=r"version 3.*Upgrade"):
        naze.load(path)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("naze.npy", bytes(30_000_000))
    with pytest.raises(naze.FileError, match="unpacks to over"):
        naze.load(path)


def test_a_failed_save_leaves_the_old_file(iris, tmp_path, monkeypatch):
    def fill_the_disk(file, **_):
        file.write(b"half")
        raise OSError(28, "full")

    (path := tmp_path / "why.npz").write_text("old")
    monkeypatch.setattr(np, "savez", fill_the_disk)
    with pytest.raises(naze.FileError, match="No space left"):
        naze.shap(*iris).save(path)
    assert path.read_text() == "old" and len(list(tmp_path.iterdir())) == 1
