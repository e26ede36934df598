"""The fastest way to call a model on mixed rows."""

from contextlib import suppress

from naze.data.groups import Players
from naze.data.table import Table
from naze.masking.linear_rows import LinearMixer
from naze.masking.member_rows import MemberMixer
from naze.masking.mixed_rows import Mixer, TableMixer, TransformedMixer
from naze.models.model import Model
from naze.runtime.errors import MismatchError, ModelFailedError, UnsupportedModelError, warn


def mixer_for(model: Model, players: Players, pool: Table, inside: bool = True) -> Mixer:
    """If naze may look ``inside``: through the model's trees or members, or else past its Pipeline. Otherwise it is
    just called.
    """
    if not inside:
        return TableMixer(model, players, pool)
    try:
        if model.adapter.has_trees:
            from naze.masking.tree_rows import TreeMixer

            return TreeMixer(model, players, pool)
        if model.members is not None:
            with suppress(ModelFailedError):  # the wrapper may hand its members other rows than it takes
                if (mixer := MemberMixer(model, players, pool, reading_mixer)).reads_members:
                    return mixer
    except MismatchError as error:
        warn(f"This {model.name} is treated as a black box: {error}.")
    except UnsupportedModelError:
        pass
    if model.steps:
        with suppress(UnsupportedModelError):
            return TransformedMixer(model, players, pool)
    return TableMixer(model, players, pool)


def reading_mixer(model: Model, players: Players, pool: Table) -> Mixer:
    """The same, but a linear model is read as well, for those who need its scores."""
    if model.is_linear and model.members is None:
        with suppress(UnsupportedModelError):
            return LinearMixer(model, players, pool)
    return mixer_for(model, players, pool)
