"""Shortcuts: what a model relies on that it should not."""

from collections.abc import Callable, Sequence
from typing import Any

from naze.checks.rerun import run
from naze.checks.shortcuts import images, tables, texts
from naze.checks.shortcuts.findings import Findings
from naze.methods.occlusion import occlusion
from naze.methods.scenes import kind_of
from naze.models.torch.network import is_network
from naze.results.attribution import Attribution
from naze.results.check import Check
from naze.runtime.validation import refuse


def shortcuts(
    model: Any,
    data: Any,
    y: Any = None,
    *,
    protected: str | Sequence[str] | None = None,
    cohorts: str | Sequence[str] | None = None,
    masks: Any = None,
    method: Callable[..., Any] | None = None,
    attribution: Attribution | None = None,
    preprocess: Any = None,
    tokenizer: Any = None,
    random_state: int = 0,
) -> Check:
    """Look for leaks, identifiers, protected columns and their proxies; watermarks; or trigger words.

    Args:
        y: The true labels. Without them, leaks and the causes of errors cannot be looked for.
        protected: Columns that should not drive the prediction. They need not be among the model's.
        cohorts: Further columns whose groups are compared.
        masks: For each image, where the object is: true or false by pixel.
        method: How to explain: by default `shap` on up to 1,000 rows of a table, `grad_cam` for a network's images,
            and otherwise `occlusion`.
        attribution: An explanation of all of ``data`` that you have already.
    """
    kind, items = kind_of(model, data, None, preprocess, tokenizer)
    findings = Findings()
    if attribution is not None:
        refuse("an attribution that is given", method=method)
    if kind == "table":
        refuse("a table", masks=masks, preprocess=preprocess, tokenizer=tokenizer)
        named = [[each] if isinstance(each, str) else list(each or ()) for each in (protected, cohorts)]
        tables.search(findings, model, data, y, named[0], named[1], method, attribution, random_state)
        return findings.check()
    refuse("images or text", protected=protected, cohorts=cohorts, masks=masks if kind == "text" else None)
    if attribution is None:
        from naze.methods.cam import grad_cam

        default = grad_cam if kind != "text" and is_network(model) else occlusion
        attribution = run(method or default, model, items, preprocess=preprocess, tokenizer=tokenizer)
    if kind == "text":
        texts.search_texts(findings, attribution, images.mistakes(model, attribution, y))
    else:
        images.search_images(findings, attribution, masks, images.mistakes(model, attribution, y))
    return findings.check()
