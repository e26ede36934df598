"""A model of character n-grams knows no words, yet is explained in words. Its sentences are made from parts."""

from itertools import product

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import naze

subjects = ["売上高は", "営業利益は", "海外事業は", "受注環境は"]
times = ["前年に比べて", "下期に入り", "年間を通じて"]
endings = {
    "好調": ["改善しました。", "増加しました。", "堅調でした。", "回復しました。"],
    "不調": ["悪化しました。", "減少しました。", "厳しい状況でした。", "低迷しました。"],
}
texts, y = zip(
    *(("".join(parts), label) for label in endings for parts in product(subjects, times, endings[label])), strict=True
)
model = make_pipeline(TfidfVectorizer(analyzer="char", ngram_range=(1, 3)), LogisticRegression(C=10)).fit(texts, y)

why = naze.shap(model, "国内は厳しい状況でしたが、利益率は改善しました。", target="好調")
print(why)
with naze.language("ja"):
    why.plot().figure.savefig("japanese.png")
    print(naze.checks.faithfulness(model, naze.lime(model, texts[::8])).summary)
