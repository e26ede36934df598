"""A plain function from rows, images or texts to numbers."""

from typing import Any

from naze.models.adapter import Adapter


class FunctionAdapter(Adapter):
    """Nothing is known of what a function's outputs mean, so they are explained as they are."""

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return callable(estimator)

    def predict(self, rows: Any) -> Any:
        return self.estimator(rows)
