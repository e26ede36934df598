"""Time naze alone on real data, to compare two versions of it.

python scaffold/timings.py DATA_FOLDER [NAME...]
"""

import sys
import tempfile
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import catboost
import lightgbm
import xgboost
from sklearn.ensemble import RandomForestRegressor
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

import naze
from benchmarks.data import Data, pipeline_for
from benchmarks.harness import timed


def jobs(data):
    (X, y), (H, price), (T, churn), (texts, stars) = data.adult(), data.housing(), data.telco(), data.reviews()
    xgb = xgboost.XGBClassifier(n_estimators=300, max_depth=6).fit(X, y)
    lgb = lightgbm.LGBMClassifier(n_estimators=200, verbose=-1).fit(X, y)
    cat = catboost.CatBoostClassifier(200, verbose=0, allow_writing_files=False).fit(X, y)
    forest = RandomForestRegressor(50, max_depth=10, random_state=0, n_jobs=2).fit(H, price)
    line, pipe = LogisticRegression().fit(X, y), pipeline_for(T, xgboost.XGBClassifier(max_depth=4)).fit(T, churn)
    mlp = pipeline_for(T, MLPClassifier(32, max_iter=20, random_state=0)).fit(T, churn)
    words = make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(texts, stars)
    ready, ready_pipe, rows = naze.Explainer(xgb), naze.Explainer(pipe), X[:200].to_dict("records")
    net, photo = naze.load_model("timm/resnet18.a1_in1k"), data.photos()[1]
    bert = naze.load_model("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    tensor, page = net.preprocess(photo)[None], Path(tempfile.mkdtemp(), "report.html")
    return {
        "xgboost 1 row": lambda: naze.shap(xgb, X[:1]),
        "xgboost 100 rows": lambda: naze.shap(xgb, X[:100]),
        "xgboost 10k": lambda: naze.shap(xgb, X[:10000]),
        "lightgbm 10k": lambda: naze.shap(lgb, X[:10000]),
        "catboost 10k": lambda: naze.shap(cat, X[:10000]),
        "forest 2k": lambda: naze.shap(forest, H[:2000]),
        "xgboost background": lambda: naze.shap(xgb, X[:2000], background=X[:100]),
        "prepared dict x200": lambda: [ready(row) for row in rows],
        "prepared frame x200": lambda: [ready(X[i : i + 1]) for i in range(200)],
        "prepared pipeline x20": lambda: [ready_pipe(T[i : i + 1]) for i in range(20)],
        "linear all": lambda: naze.shap(line, X, background=X),
        "linear 10 rows": lambda: naze.shap(line, X[:10], background=X[:100]),
        "readme shap": lambda: naze.shap(pipe, T, background=T),
        "readme report": lambda: naze.report(pipe, T, churn, path=page),
        "probability": lambda: naze.shap(pipe, T[:100], background=T, scale="probability"),
        "kernel mlp": lambda: naze.shap(mlp, T[:5], background=T),
        "kernel function": lambda: naze.shap(lambda r: r.iloc[:, 0] * r.iloc[:, 12], X[:20], background=X),
        "lime 1 row": lambda: naze.lime(pipe, T[:1], background=T),
        "lime 200 rows": lambda: naze.lime(xgb, X[:200], background=X),
        "dependence": lambda: naze.partial_dependence(xgb, X, X.columns[0]),
        "permutation": lambda: naze.permutation_importance(xgb, X[:8000], y[:8000]),
        "permutation mlp": lambda: naze.permutation_importance(mlp, T, churn),
        "lime text": lambda: naze.lime(words, texts[:20]),
        "grad_cam photo": lambda: naze.grad_cam(net, photo),
        "grad_cam tensor": lambda: naze.grad_cam(net.module, tensor),
        "saliency": lambda: naze.saliency(net, photo),
        "integrated 32": lambda: naze.integrated_gradients(net, photo, n_steps=32),
        "occlusion photo": lambda: naze.occlusion(net, photo),
        "bert gradient": lambda: naze.grad_x_input(bert, texts[:8]),
        "bert occlusion": lambda: naze.occlusion(bert, texts[:8]),
        "bert lime": lambda: naze.lime(bert, texts[0], n_samples=300),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name, job in jobs(Data(Path(sys.argv[1]))).items():
        if not sys.argv[2:] or any(word in name for word in sys.argv[2:]):
            job()
            print(f"{name:24}{timed(job, budget=1.5, most=15)[0] * 1e3:10.1f} ms", flush=True)
