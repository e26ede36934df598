"""Made-up rows on which a misread tree is most likely to differ from the real model."""

import numpy as np

from naze.data.frames import RecordTable
from naze.data.table import Table
from naze.trees.ensemble import NUMERIC, TreeEnsemble

N_PROBES = 192


def validation_rows(ensemble: TreeEnsemble, width: int, sample: Table | None) -> Table:
    """Rows for the estimator: on and beside thresholds, zero, missing, and across the categories.

    ``sample`` supplies labels for a library that stores none, and shows whether it is given labels or codes.
    """
    adapter, nodes, rng = ensemble.encoding.adapter, ensemble.nodes, np.random.default_rng(0)
    cells = np.zeros((N_PROBES, width))
    splits = np.flatnonzero((nodes.left >= 0) & (nodes.column < len(ensemble.columns)))
    source = ensemble.sources[nodes.column[splits]]
    order = np.argsort(source, kind="stable")
    columns, first, count = np.unique(source[order], return_index=True, return_counts=True)
    picked = splits[order][first + rng.integers(count, size=(N_PROBES, len(columns)))]
    limit = np.finfo(np.float32).max / 2
    threshold = np.nan_to_num(nodes.threshold[picked]).clip(-limit, limit)
    narrow = threshold.astype(np.float32)
    options = [
        threshold,
        narrow,
        *(np.nextafter(t, toward) for t in (threshold, narrow) for toward in (-np.inf, np.inf)),
    ]
    options += [np.zeros_like(threshold), np.full_like(threshold, np.nan if ensemble.encoding.takes_nan else 0)]
    values = np.choose(rng.integers(len(options), size=picked.shape), options)
    coded = (nodes.category[picked] != NUMERIC) & ~np.isnan(values)
    cells[:, columns] = np.where(coded, rng.integers(32, size=picked.shape), values)

    known = adapter.categories if sample is None else adapter.labels(sample)
    names = adapter.feature_names
    if ensemble.encoding.hashes_labels:
        words = [j for j in range(width) if adapter.need(j).kind != "number"]
        choices = {j: ["a", "b", "0", "1"] if sample is None else sample.cells[:, j].tolist() for j in words}
    elif not adapter.wants_names and (not known or None in adapter.categories.values()):
        return Table(cells)  # labels that the model does not hold can only be given as codes
    else:
        choices = {j: [*(labels or ()), np.nan] for j, labels in known.items()}
    if choices:
        cells = cells.astype(object)
        for j, labels in choices.items():
            cells[:, j] = [labels[i] for i in rng.integers(len(labels), size=N_PROBES)]
    return RecordTable(cells, names) if names else Table(cells)
