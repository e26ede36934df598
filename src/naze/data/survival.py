"""Times to an event, in the forms that the survival libraries take them."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from naze.runtime.errors import DataError

_FORMS = (
    "A survival model's y holds each row's time, and whether its event was seen. Give scikit-survival's structured "
    "array, or two columns such as frame[['time', 'event']]; on the command line, --label and --event."
)


def times_and_events(y: Any, signed: bool) -> Any:
    """Two columns: the time, and then the event as 0 or 1. Of the user's two, the event is that which holds only those.

    If ``signed``, one column will do, as boosters take it: a time is negative where the event was not seen.
    """
    frame = nw.from_native(y, eager_only=True, pass_through=True)
    frame = frame.to_pandas() if isinstance(frame, nw.DataFrame) else pd.DataFrame(y if np.ndim(y) else [y])
    try:
        numbers = frame.astype(float)
    except (TypeError, ValueError) as error:
        raise DataError(f"{_FORMS} Both must be numbers or booleans.") from error
    if signed and numbers.shape[1] == 1:
        numbers = pd.DataFrame({"time": numbers.iloc[:, 0].abs(), "event": numbers.iloc[:, 0].gt(0).astype(float)})
    if numbers.shape[1] != 2:
        raise DataError(_FORMS)
    is_event = [column.dropna().isin((0, 1)).all() for _, column in numbers.items()]
    if sum(is_event) != 1:
        raise DataError(f"{_FORMS} The event, and it alone, must hold nothing but 0 and 1 or booleans.")
    ordered = numbers.iloc[:, ::-1] if is_event[0] else numbers
    return ordered if isinstance(y, pd.DataFrame | pd.Series) else ordered.to_numpy()
