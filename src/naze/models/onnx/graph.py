"""What an ONNX graph says that its session does not: the classes, the last operation, and its encoders' labels."""

from contextlib import suppress
from importlib.util import find_spec
from typing import Any, Self

from naze.runtime.errors import require

_HANDS_ON = ("Identity", "Cast", "Reshape", "Flatten", "Squeeze")


class Graph:
    """Of a ``GraphProto``. With None it knows nothing."""

    def __init__(self, graph: Any) -> None:
        self._nodes = [] if graph is None else list(graph.node)
        self._makers = {name: node for node in self._nodes for name in node.output}
        self._constants = {} if graph is None else {each.name: each for each in graph.initializer}

    @classmethod
    def of(cls, model: Any, required: bool) -> Self:
        """Of a model or a session. The latter needs the onnx package, which its runtime does not bring."""
        if hasattr(model, "graph"):
            return cls(model.graph)
        if not required and find_spec("onnx") is None:
            return cls(None)
        onnx = require("onnx", "Reading an ONNX classifier's labels")
        with suppress(Exception):  # the file has gone, or is in the runtime's own format
            if model._model_bytes:
                return cls(onnx.load_model_from_string(model._model_bytes).graph)
            return cls(onnx.load(model._model_path, "protobuf", load_external_data=False).graph)
        return cls(None)

    def _behind(self, name: str) -> Any:
        """The node that computes a value, past any that only hand it on; None for an input."""
        node = self._makers.get(name)
        while node is not None and node.op_type in _HANDS_ON:
            node = self._makers.get(node.input[0])
        return node

    def operation_behind(self, output: str) -> str | None:
        return getattr(self._behind(output), "op_type", None)

    def classes_behind(self, output: str) -> list[Any] | None:
        """Those among which a label is chosen, or by which a ZipMap names its scores."""
        node = self._behind(output)
        if node is not None and node.op_type == "ArrayFeatureExtractor" and node.input[0] in self._constants:
            from onnx.numpy_helper import to_array

            return list(to_array(self._constants[node.input[0]]).ravel().tolist())
        return _listed(node, "classlabels_")

    def labels_of(self, name: str) -> list[Any] | None:
        """Those that a one-hot encoder knows, if it is all that reads this input."""
        readers = [node for node in self._nodes if name in node.input]
        if len(readers) != 1:
            return None
        (node,) = readers
        if node.op_type == "OneHotEncoder":
            return _listed(node, "cats_")
        return self.labels_of(node.output[0]) if node.op_type in _HANDS_ON else None


def _listed(node: Any, prefix: str) -> list[Any] | None:
    for attribute in getattr(node, "attribute", ()):
        labels = list(attribute.ints) or [text.decode() for text in attribute.strings]
        if attribute.name.startswith(prefix) and labels:
            return labels
    return None
