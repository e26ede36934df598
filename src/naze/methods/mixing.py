"""The fastest way to call a model on mixed rows."""

from contextlib import suppress

from naze.core.errors import MismatchError, UnsupportedModelError, warn
from naze.core.model import Model
from naze.core.players import Players
from naze.core.table import Table
from naze.masking.mixer import Mixer, TableMixer, TransformedMixer
from naze.trees.readers import is_tree_model


def mixer_for(model: Model, players: Players, pool: Table, inside: bool = True) -> Mixer:
    """If naze may look ``inside``: through the model's trees, or else past its Pipeline. Otherwise it is just
    called.
    """
    if inside and is_tree_model(model.adapter):
        from naze.trees.mixer import TreeMixer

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
