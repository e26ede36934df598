"""What the methods for networks share: from the user's inputs to batches, and from what was found to a result."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from naze.data.containers import as_table
from naze.data.index import as_fields
from naze.data.table import Table
from naze.inputs.detect import classify, is_tensor
from naze.models.torch.network import Network, Targets, as_network, takes, with_preprocessing, with_tokenizer
from naze.results.attribution import Attribution
from naze.results.items import ImageAttribution, TextAttribution, from_items
from naze.results.methods import method_info
from naze.runtime.batching import BATCH_CELLS
from naze.runtime.progress import Progress
from naze.runtime.validation import check_choice, check_count

Advance = Callable[[float], None]


class Job:
    """A network and its inputs. The keywords are those that every such method has."""

    def __init__(
        self,
        model: Any,
        data: Any,
        target: Any = None,
        preprocess: Any = None,
        tokenizer: Any = None,
        batch_size: int | None = None,
        n_jobs: int | None = None,
        progress: bool | None = None,
        scale: str = "raw",
    ) -> None:
        check_count("batch_size", batch_size)
        check_choice("scale", scale, ("raw", "probability"))
        network = as_network(model, preprocess, tokenizer)
        self.kind, self.data = classify(data, **takes(network))
        self.network: Network = {"photo": with_preprocessing, "text": with_tokenizer}.get(self.kind, lambda same: same)(
            network
        )
        self.table: Table | None = None
        if self.kind == "table" and not is_tensor(data):
            self.table = as_table(data)
            self.data = self.table.cells if self.table.cells.dtype != object else self.table.numbers()
        self.target, self.scale = target, scale
        self.batch_size, self.n_jobs, self.progress = batch_size, n_jobs, progress

    def references(self, given: Any) -> Any:
        """A baseline or background, with a table's columns matched by name."""
        if self.table is None or given is None or isinstance(given, str | int | float) or is_tensor(given):
            return given
        from naze.models.model import Model

        table = Model(self.network.module).align(given, "reference", self.table.names if self.table.named else None)
        return table.numbers()

    def probes(self) -> Iterator[Any]:
        """The batches, to be used while the module is `borrowed`. Sets ``n``, the number of inputs."""
        from naze.nets import batches as subjects
        from naze.nets import documents
        from naze.nets import runner as probe

        batches: Iterator[subjects.Subjects]
        if self.kind == "photo":
            self.n, batches = len(self.data), subjects.photo_batches(self.network, self.data, BATCH_CELLS)
        elif self.kind == "text":
            self.n, batches = (
                len(self.data),
                (documents.Document(self.network, text, i) for i, text in enumerate(self.data)),
            )
        else:
            self.n, batches = subjects.tensor_batches(self.network, self.data, BATCH_CELLS)
        targets = Targets(self.target, self.network.labels, self.n)
        shared: dict[str, Any] = {}
        return (
            probe.Probe(self.network.module, each, targets, self.scale, self.batch_size, shared) for each in batches
        )

    def run(self, method: str, find: Callable[[Any, Advance], Any], absent: Any = None) -> Any:
        """``absent`` names a baseline."""
        from naze.nets.runner import borrowed

        items: list[dict[str, Any]] = []
        with borrowed(self.network.module, self.n_jobs):
            probes = self.probes()
            with Progress(self.n, method, self.progress) as progress:
                for probe in probes:
                    found = find(probe, progress.advance)
                    items += _items(probe, found, method_info(method).by_area)
                    progress.reach(len(items))
        notes = {name: note for name, note in found.notes.items() if not isinstance(note, np.ndarray)}
        kind = TextAttribution if self.kind == "text" else ImageAttribution
        scale = (
            "probability" if self.scale == "probability" else "logit" if not np.isnan(probe.probability[0]) else "score"
        )
        absent = absent(probe.subjects) if callable(absent) else absent
        result = from_items(kind, items, scale=scale, method=method, absent=absent, diagnostics=notes)
        if hasattr(probe.subjects, "split"):
            return _by_input(result, probe.subjects, isinstance(self.data, Mapping))
        return self._as_table(result) if self.kind == "table" else result

    def _as_table(self, result: Any) -> Attribution:
        table = self.table or Table(result.data)
        fields = {**vars(result), "feature_names": table.names, **as_fields(table.index), "axes": ("row", "feature")}
        if len(chosen := set(result.target.tolist())) == 1 and np.ndim(self.target) == 0:
            one = chosen.pop()
            fields |= {"target": one, "output_names": ("output" if result.scale == "score" and one == 0 else str(one),)}
        return Attribution(**fields)


def _items(probe: Any, found: Any, additive: bool) -> Iterator[dict[str, Any]]:
    from naze.nets.batches import to_numpy

    values, errors = to_numpy(found.values), to_numpy(found.errors) if is_tensor(found.errors) else None
    for i, position in enumerate(probe.positions.tolist()):
        item = probe.subjects.describe(i, values[i], None if errors is None else errors[i], additive)
        if errors is None:
            item["std_error"] = np.broadcast_to(np.float32(found.errors), item["values"].shape)
        yield item | {
            "base_values": np.nan if found.base is None else float(found.base[i]),
            "prediction": probe.prediction[i],
            "probability": probe.probability[i],
            "target": probe.targets.name(position, probe.n_outputs),
            **{name: note[i] for name, note in found.notes.items() if isinstance(note, np.ndarray)},
        }


def _by_input(result: Any, subjects: Any, named: bool) -> Any:
    """One attribution for each of several inputs; None for one of integers."""
    pieces = {name: subjects.split(getattr(result, name)) for name in ("values", "std_error", "data")}
    parts = {key: replace(result, **{name: piece[key] for name, piece in pieces.items()}) for key in subjects.moved}
    return {key: parts.get(key) for key in subjects.parts} if named else tuple(map(parts.get, subjects.parts))


def baseline_name(baseline: Any) -> Callable[[Any], str]:
    def name(subjects: Any) -> str:
        given = subjects.default_baseline if baseline is None else baseline
        return f"baseline {given}" if isinstance(given, str | int | float) else "baseline as given"

    return name
