"""The fastest way to call a model on mixed rows."""

from contextlib import suppress

from naze.data.groups import Players
from naze.data.table import Table
from naze.masking.mixed_rows import Mixer, TableMixer, TransformedMixer
from naze.models.model import Model
from naze.runtime.errors import MismatchError, UnsupportedModelError, warn


def mixer_for(model: Model, players: Players, pool: Table, inside: bool = True) -> Mixer:
    """If naze may look ``inside``: through the model's trees, or else past its Pipeline. Otherwise it is just
    called.
    """
    if inside and model.adapter.has_trees:
        from naze.masking.tree_rows import TreeMixer

        try:
            return TreeMixer(model, players, pool)
        except MismatchError as error:
            warn(f"This {model.name} is treated as a black box: {error}.")
        except UnsupportedModelError:
            pass
    if inside and model.steps:
        with suppress(UnsupportedModelError):
            return TransformedMixer(model, players, pool)
    return TableMixer(model, players, pool)
