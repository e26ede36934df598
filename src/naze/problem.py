"""What a call asks: the model, the inputs, the target and the background, checked once. It also builds the result."""

from __future__ import annotations

from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from naze.data.containers import as_table
from naze.data.frames import RecordTable
from naze.data.groups import Players
from naze.data.index import as_fields
from naze.data.joining import join, same_types
from naze.data.library_rows import offset_refused, unpack
from naze.data.table import Items, Table
from naze.inputs.base import Inputs, ItemInputs
from naze.inputs.detect import detect
from naze.inputs.offsets import Separated, separate
from naze.inputs.sequences import Sequences, are_sequences, flat
from naze.inputs.tables import TableInputs
from naze.masking.mixed_rows import Mixer
from naze.masking.mixing import mixer_for
from naze.masking.offset_rows import OffsetMixer
from naze.models import witness
from naze.models.bridge import as_naze_takes, can_bridge, is_keras
from naze.models.company import check_company
from naze.models.flattened import Flattened
from naze.models.function import FunctionAdapter
from naze.models.keras import KerasAdapter, as_needed
from naze.models.model import Model
from naze.models.offsets import Offsets, confirm_container
from naze.models.outputs import Outputs
from naze.models.registry import adapter_class
from naze.models.sklearn.dropped import dropped_names
from naze.models.target import (
    NetworkTarget,
    Target,
    choose_target,
    for_each_input,
    is_bound,
    is_for_each_input,
    is_selection,
    positions_of,
)
from naze.models.torch.adapter import TorchAdapter
from naze.models.torch.network import Network
from naze.models.units import Scale
from naze.results.attribution import Attribution
from naze.results.explained import Explained
from naze.runtime.arrays import Array
from naze.runtime.errors import ArgumentError, UnsupportedModelError, require
from naze.runtime.options import RunOptions
from naze.runtime.progress import Progress

_DEFAULT_RUN = RunOptions()


class Problem:
    """The keywords are those of the public functions. No output is explained before a witness has confirmed it.

    Attributes:
        asked: The user's ``target``; `target` is what it comes to for a table.
        background: For a table, the reference rows in the model's columns, if any were given.
        offsets: Of a table's rows, for a method that ``takes_offset``. `own` and `mixer` include them.
        groups: Of columns; or ``"regions"`` or ``"sentences"``, to merge an image's or a text's players into those.
    """

    def __init__(
        self,
        model: Any,
        data: Any,
        *,
        target: Any = None,
        scale: Scale | None = "raw",
        background: Any = None,
        groups: Any = None,
        preprocess: Any = None,
        tokenizer: Any = None,
        run: RunOptions = _DEFAULT_RUN,
        only_table: bool = False,
        offset: Any = None,
        takes_offset: bool = False,
    ) -> None:
        if not only_table and is_keras(model):
            model = as_needed(model, data, preprocess, is_bound(target), background is not None)
        self.given_model, self.run, self.groups = model, run, groups
        if isinstance(target, Target) and target.scale is not None:
            scale = target.scale
        self.model = model if isinstance(model, Model) else Model(model, scale, run.n_jobs, run.batch_size)
        if isinstance(self.model.adapter, TorchAdapter):
            self.model.adapter.equip(preprocess, tokenizer)
            data = as_naze_takes(self.model.estimator, data)
        is_own_background = background is data
        separated = separate(self.model, data, offset)
        if separated.offset is not None and not takes_offset:
            raise offset_refused(data)
        data = separated.data
        if separated.offset is not None and (unpacked := unpack(background, "background")):
            background = unpacked.rows  # only the offsets of the rows explained count
        if dropped_names(self.model.steps) and (given := as_table(data)).named:
            self.model.do_without_dropped(given.names.__contains__)
        self.inputs: Inputs
        has_sequences = are_sequences(background) and self.model.takes != "photos"
        if has_sequences and not only_table and not isinstance(model, Flattened):
            self.inputs = sequences = Sequences(self.model, data, background, groups)
            self.model, self.given_model = sequences.model, sequences.model.given
        elif only_table:
            self.inputs = TableInputs(self.model, data, groups)
        else:
            self.inputs = detect(self.model, data, groups, tokenizer, has_background=background is not None)
        self.inputs.refuse_helpers(preprocess, tokenizer, self.is_network)
        has_several_targets = is_for_each_input(target) and len(target) > 1
        if has_several_targets and isinstance(self.inputs, ItemInputs) and len(self.inputs) == 1:
            self.inputs.repeat(len(target))
        self.asked = self._settled(target)
        self.is_confirmed = False
        self._own: Array | None = None  # where the witness needed all of them
        self.background: Table | None = None
        self._given_background: Any = background
        if self.is_table:
            self._take_background(self.rows.given if is_own_background else background)
        elif self.is_network and self.model.scale is None and not (is_selection(target) or is_bound(target)):
            self.model.scale = "raw"  # a function of a network's outputs takes its scores
        self.offsets = self._offsets_of(separated)

    @classmethod
    def of_table(cls, model: Any, data: Any, **options: Any) -> Self:
        """For a method that takes nothing else. By default it explains what people read, such as a probability."""
        options.setdefault("scale", None)
        return cls(model, data, only_table=True, **options)

    @classmethod
    def of_network(cls, model: Any, data: Any, **options: Any) -> Self:
        """For a method that needs gradients or layers."""
        require("torch", "Explaining a network", "'naze[torch]'")
        if adapter_class(model) in (KerasAdapter, FunctionAdapter) and can_bridge(model):
            model = Network(model)
        if adapter_class(model) is not TorchAdapter:
            raise UnsupportedModelError(
                "This method needs a torch.nn.Module, a Keras model or a JAX function, called as it is; got a "
                f"{type(model).__name__}. naze.shap, naze.lime and naze.occlusion serve any model, and "
                "naze.load_model opens a saved one."
            )
        return cls(model, data, **options)

    def _settled(self, target: Any) -> Any:
        target = self._for_each_input(target) if is_for_each_input(target) else target
        if not isinstance(self.model.adapter, TorchAdapter):
            return target
        from naze.targets.tasks import settled_target

        adapter, target = self.model.adapter, settled_target(self.model.adapter, self.inputs, target)
        if is_bound(target) and is_for_each_input(target):
            return np.fromiter((each.suited_to(adapter) for each in target), object, len(target))
        return target.suited_to(adapter) if is_bound(target) else target

    def _for_each_input(self, target: Any) -> Array:
        if len(target) != len(self.inputs):
            raise ArgumentError(
                f"target has {len(target)} entries for {len(self.inputs)} rows. Give one, or one for each."
            )
        if isinstance(target, list | tuple):
            return np.array(target, object)
        return self.inputs.beside(target, "target")

    def _offsets_of(self, separated: Separated) -> Offsets | None:
        offsets = None if separated.offset is None else Offsets(self.model, self.rows.table, separated.offset)
        if separated.container is not None:
            confirm_container(self.model, separated.container, self.rows.table, offsets)
        return offsets

    def _take_background(self, background: Any) -> None:
        if isinstance(self.model.given, Flattened) and are_sequences(background):
            background = flat(background, self.model.given.shape, "background")
        if background is not None:
            self._given_background = as_table(background, "background")
            self._settle_order(self._given_background)
            is_the_data = self._given_background is self.rows.given
            self.background = self.rows.table if is_the_data else self.rows.align(self._given_background, "background")
        self.model.example = self.background
        if self.background is None:
            self.model.note_whole_numbers(self.rows.table, self.rows.given.whole_columns)
        else:
            self.model.note_whole_numbers(self.background, self._given_background.whole_columns)

    def _settle_order(self, background: Table) -> None:
        """A model that stores no names goes by position. A dict has no order to keep, so it takes the background's."""
        data = self.rows.given
        if isinstance(data, RecordTable) and not self.model.feature_names and set(data.names) == set(background.names):
            self.inputs = TableInputs(self.model, self.model.align(data, "data", background.names), self.groups)

    @property
    def has_background(self) -> bool:
        return self._given_background is not None

    @property
    def is_table(self) -> bool:
        return isinstance(self.inputs, TableInputs)

    @property
    def is_network(self) -> bool:
        return isinstance(self.model.adapter, TorchAdapter)

    def progress(self, total: float, label: str) -> Progress:
        return Progress(total, label, self.run.progress)

    # Tables

    @property
    def rows(self) -> TableInputs:
        assert isinstance(self.inputs, TableInputs)
        return self.inputs

    def reference(self, method: str) -> Table:
        """The background, for a method that cannot do without one."""
        if self.background is None:
            raise ArgumentError(
                f"{method} on a table needs reference rows. Pass background=, such as the training data."
            )
        return self.background

    def as_a_whole(self) -> Self:
        """For a method about the model as a whole."""
        if is_for_each_input(self.asked):
            raise ArgumentError("This method takes one target for all rows. Name one class or output.")
        return self

    def _copy(self, kept: tuple[str, ...]) -> Self:
        """Of what has been worked out, it has only the attributes ``kept``."""
        other = copy(self)
        for name in vars(self):
            if name not in kept and isinstance(getattr(Problem, name, None), cached_property):
                delattr(other, name)
        return other

    def asking(self, target: Any) -> Self:
        """The same about another target."""
        other = self._copy(kept=("outputs", "own"))
        other.asked = self._settled(target)
        return other

    def on(self, data: Any, confirmed: bool, offset: Any = None) -> Self:
        """The same question about other rows. If ``confirmed``, the witness is not asked again."""
        other = self._copy(kept=("outputs", "target") if confirmed else ())
        separated = separate(self.model, data, offset)
        other.inputs = self.rows.with_rows(separated.data)
        witness.refuse_miswritten(self.model, other.rows.given, other.rows.table)
        other.offsets = other._offsets_of(separated)
        other.is_confirmed = confirmed
        other._given_background = other._own = None
        return other

    def on_raw_scale(self) -> Self:
        """The same about the raw scores, before any offset is added, and with no bar of its own."""
        assert self.offsets is not None
        other = self._copy(kept=())
        other.model, other.offsets = self.offsets.raw, None
        other.run = replace(self.run, progress=False)
        return other

    def confirm(self, own: Array | None = None) -> None:
        """Compare the model's outputs with the user's own call, once. ``own`` are those of the first rows, if at hand.

        A background needs its own turn if it reaches the model in another way, or the data has no second row.
        """
        if self.is_confirmed:
            return
        rows, given = self.rows, self._given_background
        if own is None and len(rows) <= witness.WITNESSED_ROWS:
            own = self._own = witness.naze_calls(self.model, rows.given, rows.table, np.arange(len(rows)))
        witness.confirm(self.model, rows.given, rows.table, own)
        if self.background is not None and given is not None and given is not rows.given:
            is_alike = given.names == rows.given.names and same_types(given, rows.given)
            if not is_alike or len(rows) == 1:
                witness.confirm(self.model, given, self.background)
        check_company(self.model, rows.table, self.background)
        self.is_confirmed = True

    @cached_property
    def outputs(self) -> Outputs:
        """What the model gives for a row."""
        self.confirm()
        model = self.model
        return model.outputs(model.n_outputs or model(self.rows.table.rows(slice(0, 1))).shape[1])

    @cached_property
    def target(self) -> Target:
        return choose_target(self.asked, self.outputs)

    @cached_property
    def own(self) -> Array:
        """(rows, k): the model's own outputs."""
        self.confirm()
        if self.offsets is not None:
            return self.offsets.outputs(self.offsets.raw(self.rows.table) + self.offsets.shifts)
        return self.model(self.rows.table) if self._own is None else self._own

    @cached_property
    def prediction(self) -> Array:
        """(rows, the target's columns)."""
        return np.asarray(self.target.of(self.own))

    def mixer(self, pool: Table | None = None, players: Players | None = None) -> Mixer:
        """The model on mixed rows. The pool is by default the background, or else the rows themselves."""
        self.confirm()
        table = self.rows.table
        if self.offsets is not None:
            assert pool is None
            return OffsetMixer(mixer_for(self.offsets.raw, players or self.rows.players, table), self.offsets)
        pool = pool or self.background or table
        if type(pool) is not type(table) and not isinstance(table, RecordTable):
            pool = join(pool, table.rows(slice(0, 1))).rows(slice(0, len(pool)))
        return mixer_for(self.model, players or self.rows.players, pool)

    @cached_property
    def own_decisions(self) -> Array | None:
        return self.model.own_decisions(self.rows.table, self.outputs)

    @cached_property
    def decided(self) -> Array:
        """Each row's predicted choice among `outputs`."""
        return self.outputs.decided(self.own, self.own_decisions)

    # Inputs that each have their own target

    def target_of(self, own: Array, inputs: Array, batch: Any = None) -> Target:
        """Of some inputs, from the model's own outputs for them. By default each one's predicted class.

        ``batch`` holds them as the model takes them, where its own ``predict`` is to be asked.
        """
        outputs = self.model.outputs(own.shape[1])
        if not is_selection(self.asked):
            return choose_target(self.asked, outputs)
        if is_for_each_input(self.asked):
            positions = positions_of(self.asked[inputs], outputs)
        elif self.asked is not None:
            positions = np.full(len(own), outputs.position(self.asked))
        elif self.is_table and outputs.is_binary:
            positions = np.ones(len(own), int)  # as for every other method on a table
        else:
            positions = outputs.decided(own, None if batch is None else self.model.own_decisions(Items(batch), outputs))
        return for_each_input(outputs, positions)

    # Results

    @property
    def custom_target(self) -> Target | NetworkTarget | None:
        """The target, if it does more than pick among the outputs. Of one for each input, the first."""
        if is_bound(self.asked):
            first: NetworkTarget = self.asked[0] if is_for_each_input(self.asked) else self.asked
            return first
        return None if is_selection(self.asked) else choose_target(self.asked, Outputs((), self.model.unit))

    @property
    def unit(self) -> str:
        target = self.custom_target
        return target.unit_on(self.model.scale) if isinstance(target, NetworkTarget) else (target or self.model).unit

    def result(self, method: str, explained: Explained, absent: str | None = None) -> Attribution:
        """The attribution of all inputs."""
        fields = {
            "values": explained.values,
            "std_error": explained.errors(),
            "base_values": explained.base_values,
            "prediction": explained.prediction,
            "data": explained.data,
            "target": explained.target,
            "output_names": explained.output_names,
            "diagnostics": explained.notes,
            "function": self.custom_target,
        }
        fields |= {"scale": self.unit, "method": method, "absent": absent, **as_fields(self.inputs.index)}
        return self.inputs.attribution(fields)

    def table_result(
        self,
        method: str,
        values: Array,
        *,
        absent: str | None,
        notes: dict[str, Any],
        base_values: Array | None = None,
        std_error: Array | float = 0.0,
        prediction: Array | None = None,
    ) -> Attribution:
        """From arrays that have no axis of outputs where each row has one. By default nothing adds up to a base."""
        target, rows = self.target, self.rows
        prediction = target.squeezed(self.prediction) if prediction is None else prediction
        if self.own_decisions is not None:
            notes = notes | {"decision": self.own_decisions}
        explained = Explained(
            values=values,
            std_error=std_error,
            base_values=np.full(prediction.shape, np.nan) if base_values is None else base_values,
            prediction=prediction,
            data=rows.players.data(rows.table),
            target=target.label,
            output_names=target.names,
            notes=notes,
        )
        return self.result(method, explained, absent)
