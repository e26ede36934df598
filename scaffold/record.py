"""Record, or compare with the record, what every public method gives on each kind of input.

python scaffold/record.py write|compare FILE
"""

import pickle
import sys
import warnings
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))

import catboost
import lightgbm
import numpy as np
import pandas as pd
import torch
import xgboost
from networks import bert, cnn, images, to_tensor
from sklearn.compose import make_column_transformer
from sklearn.ensemble import GradientBoostingClassifier, RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from test_contract import BY_ROW, NETWORK, PHOTOS, WHOLE, X, Y

import naze


def table_calls():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(e=pd.Categorical(np.array(["u", "v", "w"])[Y]))
    encode = make_column_transformer((OneHotEncoder(), ["e"]), remainder=StandardScaler())
    torch.manual_seed(0)
    models = {
        "boosting": (GradientBoostingClassifier(n_estimators=5, random_state=0).fit(X, Y), X),
        "forest": (RandomForestRegressor(5, random_state=0).fit(X, Y), X),
        "svc": (SVC().fit(X, Y), X),
        "pipeline": (make_pipeline(encode, LogisticRegression()).fit(frame, Y), frame),
        "xgboost": (xgboost.XGBClassifier(n_estimators=5, enable_categorical=True).fit(frame, Y > 0), frame),
        "lightgbm": (lightgbm.LGBMClassifier(n_estimators=5, verbose=-1).fit(frame, Y), frame),
        "catboost": (catboost.CatBoostRegressor(5, verbose=0, allow_writing_files=False).fit(X, Y), X),
        "function": (lambda rows: rows[:, 0] * rows[:, 1], X),
        "module": (torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Softmax(1)), X),
    }
    for label, (model, rows) in models.items():
        for name, method in BY_ROW.items():
            yield f"{label} {name}", partial(method, model, rows[:3], background=rows)
        for name, method in (WHOLE | {"coefficients": naze.coefficients}).items():
            yield f"{label} {name}", partial(method, model, rows)
        yield f"{label} impurity", partial(naze.impurity_importance, model)
        yield f"{label} shortcuts", partial(naze.checks.shortcuts, model, rows, Y)
        yield f"{label} stability", partial(naze.checks.stability, model, rows[:5], background=rows)
        yield f"{label} compare", partial(naze.compare, model, rows[:5], background=rows)


def item_calls():
    texts = ["the film was not bad", "good, good"]
    vision = naze.Network(cnn().append(torch.nn.Softmax(1)), to_tensor)
    cases = {"tensor": (vision, images()), "photo": (vision, PHOTOS), "text": (bert(), texts)}
    cases["table"] = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Softmax(1)), X[:3]
    cases["words"] = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, ["a", "b"]), texts
    cases["pixels"] = lambda photos: photos[..., 0].mean((1, 2)), PHOTOS
    for label, (model, data) in cases.items():
        for name, method in NETWORK.items():
            yield f"{label} {name}", partial(method, model, data)
        yield f"{label} compare", partial(naze.compare, model, data)


def summary(call):
    try:
        result = call()
    except naze.NazeError as error:
        return {"error": type(error).__name__}
    about = {name: repr(getattr(result, name, None)) for name in ("scale", "target", "output_names", "absent")}
    about["diagnostics"] = sorted(getattr(result, "diagnostics", ()))
    return about | {"frame": result.to_frame()}


def differences(old, new):
    for key in old.keys() | new.keys():
        if key == "frame" and key in old and key in new:
            try:
                pd.testing.assert_frame_equal(old[key], new[key], atol=1e-5, rtol=1e-4, check_dtype=False)
            except AssertionError as error:
                yield " ".join(str(error).split())[:200]
        elif key != "frame" and old.get(key) != new.get(key):
            yield f"{key}: {old.get(key)} became {new.get(key)}"


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    found = {name: summary(call) for name, call in (*table_calls(), *item_calls())}
    if sys.argv[1] == "write":
        Path(sys.argv[2]).write_bytes(pickle.dumps(found))
    for name, old in pickle.loads(Path(sys.argv[2]).read_bytes()).items():
        for difference in differences(old, found[name]):
            print(f"{name}: {difference}")
    print(len(found), "calls")
