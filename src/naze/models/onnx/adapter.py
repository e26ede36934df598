"""ONNX Runtime's sessions, and ONNX models that are not yet in one."""

import re
from operator import itemgetter
from typing import Any

import numpy as np

from naze.data.needs import Need
from naze.models.feeds import Slot, SlotsAdapter, column_names, in_sizes, side_by_side
from naze.models.onnx.graph import Graph
from naze.models.outputs import are_distributions
from naze.runtime.arrays import Array
from naze.runtime.errors import ModelError, UnsupportedModelError, require
from naze.runtime.libraries import lineage

_DTYPES = {"float": "float32", "double": "float64", "string": "object"}
_FLOATS = ("tensor(float)", "tensor(double)", "tensor(float16)")
_SEQUENCES = ("seq(map", "seq(tensor(float", "seq(tensor(double")


def open_session(source: str | bytes) -> Any:
    runtime = require("onnxruntime", "An ONNX model")
    options = runtime.SessionOptions()
    options.log_severity_level = 4  # its errors are raised as well
    return runtime.InferenceSession(source, options, providers=["CPUExecutionProvider"])


class OnnxAdapter(SlotsAdapter):
    """The outputs are all those that hold floats, side by side. A label only tells the decision.

    They are probabilities if the graph ends in a softmax or a sigmoid; or if it is a classifier's, and they are shares
    that sum to one. The name of an output tells nothing, since an SVM's margins are exported as "probabilities".
    """

    how_to_get_probabilities = "export a model that gives them"

    @classmethod
    def accepts(cls, estimator: Any) -> bool:
        return "InferenceSession" in lineage(estimator, "onnxruntime") or type(estimator).__name__ == "ModelProto"

    def __init__(self, estimator: Any, threads: int) -> None:
        super().__init__(estimator, threads)
        self._session = estimator if hasattr(estimator, "run") else open_session(estimator.SerializeToString())
        inputs, outputs = self._session.get_inputs(), self._session.get_outputs()
        self.slots = [_slot(each) for each in inputs]
        self._batch = next((each.shape[0] for each in inputs if each.shape and isinstance(each.shape[0], int)), None)
        self._scores = [each for each in outputs if each.type in _FLOATS or each.type.startswith(_SEQUENCES)]
        self._label = next((each.name for each in outputs if each.type in ("tensor(int64)", "tensor(string)")), None)
        if not self._scores:
            raise ModelError(
                "This ONNX model gives labels only, which are no quantity. Export it with its probabilities or scores."
            )
        self._widths: list[int] = []  # known once it has been called
        self._has_margin = False  # whether it gives the score of the second of two classes, after its negative
        self._graph = Graph.of(estimator, required=self._label is not None)
        self._ending = self._graph.operation_behind(self._scores[0].name) if len(self._scores) == 1 else None
        self.classes = self._read_classes()
        self.unit = self.raw_unit = "probability" if self.classes or self._ending == "Sigmoid" else "prediction"

    def _read_classes(self) -> list[Any] | None:
        scores, *others = self._scores
        if others:
            return None
        if scores.type not in _FLOATS:
            return self._graph.classes_behind(scores.name)
        if self._label is not None and (listed := self._graph.classes_behind(self._label)):
            return listed if scores.shape[1:] in ([len(listed)], [None], [1], []) else None
        if self._ending == "Softmax" and len(scores.shape) == 2 and isinstance(scores.shape[1], int):
            return list(range(scores.shape[1]))
        return [0, 1] if self._ending == "Sigmoid" and scores.shape[1:] in ([], [1]) else None

    @property
    def task(self) -> Any:
        return None if self.classes is None else "classification"

    def output_names(self, k: int) -> list[str]:
        if len(self._scores) == 1:
            return super().output_names(k)
        return column_names([each.name for each in self._scores], self._widths)

    # What the model takes

    def spelling(self, name: str) -> str:
        """As skl2onnx makes an input's name of a column's."""
        name = re.sub(r"[^\w+]", "_", name)
        return f"_{name}" if re.match("[0-9]", name) else name

    def need(self, column: int) -> Need:
        need = super().need(column)
        if need.kind != "category" or not self.feature_names:
            return need
        return Need("category", self._graph.labels_of(self.feature_names[column]))

    # How naze calls it

    def _run(self, names: list[str], rows: Any, as_array: Any) -> Array:
        def run(arrays: list[Array]) -> Array:
            feed = {slot.name: array for slot, array in zip(self.slots, arrays, strict=True)}
            return np.asarray(as_array(self._session.run(names, feed)))

        arrays = self.arrays(rows)
        return run(arrays) if self._batch is None else in_sizes(run, arrays, [self._batch])

    def predict(self, rows: Any) -> Any:
        is_first = not self._widths
        outputs = self._run([each.name for each in self._scores], rows, self._as_numbers)
        if is_first and self.classes is not None and self._ending != "Sigmoid" and not are_distributions(outputs):
            self.unit = self.raw_unit = "score"
            self._has_margin = len(self.classes) == outputs.shape[1] == 2 and np.allclose(outputs[:, 0], -outputs[:, 1])
        return outputs[:, 1] if self._has_margin else outputs

    def _as_numbers(self, outputs: list[Any]) -> Array:
        arrays = [self._as_array(each) for each in outputs]
        self._widths = [np.size(each[0]) for each in arrays]
        return side_by_side(arrays)

    def _as_array(self, output: Any) -> Any:
        """A sequence holds a ZipMap's dict for each row, or else an array for each of several targets."""
        if not isinstance(output, list):
            return output
        return self._unzipped(output) if isinstance(output[0], dict) else side_by_side(output)

    def _unzipped(self, by_class: list[dict[Any, float]]) -> Array:
        if self.classes is None:  # the graph could not be read
            self.classes, self.unit, self.raw_unit = list(by_class[0]), "probability", "probability"
        return np.array(list(map(itemgetter(*self.classes), by_class)))

    def decide(self, model: Any, rows: Any) -> Any:
        if self._label is None or self.classes is None:
            return None
        return self._run([self._label], rows, itemgetter(0))


def _slot(declared: Any) -> Slot:
    kind = re.fullmatch(r"tensor\((\w+)\)", declared.type)
    if kind is None:
        raise UnsupportedModelError(
            f"The input {declared.name!r} is a {declared.type}, and naze feeds only tensors. Pass a function of rows "
            "that runs the session."
        )
    shape = tuple(size if isinstance(size, int) else None for size in declared.shape[1:])
    return Slot(declared.name, np.dtype(_DTYPES.get(kind[1], kind[1])), shape if declared.shape else None)
