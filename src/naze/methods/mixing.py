"""The fastest way to call a model on mixed rows."""

from naze.core.errors import MismatchError, UnsupportedModelError, warn
from naze.core.model import Model
from naze.core.players import Players
from naze.core.table import Table
from naze.masking.mixer import Mixer, TableMixer
from naze.trees.readers import is_tree_model


def mixer_for(model: Model, players: Players, pool: Table, inside: bool = True) -> Mixer:
    """Through the model's trees where naze can read them and may look ``inside``; else through its predictions."""
    if inside and is_tree_model(model.adapter):
        from naze.trees.mixer import TreeMixer

        try:
            return TreeMixer(model, players, pool)
        except MismatchError as error:
            warn(f"This {model.name} is treated as a black box: {error}.")
        except UnsupportedModelError:
            pass
    return TableMixer(model, players, pool)
