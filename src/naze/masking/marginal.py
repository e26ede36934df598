"""Absent columns as the background's own values: the marginal meaning."""

import numpy as np
from scipy import sparse

from naze.data.column import Column
from naze.data.groups import Players
from naze.data.table import SparseTable, Table
from naze.masking.base import TableMasker
from naze.masking.mixed_rows import Mixer
from naze.runtime.arrays import Array


class MarginalMasker(TableMasker):
    """Once it has rows, the pool of its ``mixer`` is the background and then those."""

    def __init__(self, mixer: Mixer, players: Players, background: Table) -> None:
        self.mixer, self.players, self.background = mixer, players, background
        self.n_players = len(players)
        self._columns: list[Column] = []
        if isinstance(background, SparseTable):
            return
        self._codes = np.ascontiguousarray(background.cells)
        if self._codes.dtype == object:
            self._columns = [Column(cells) for cells in background.cells.T]
            self._codes = np.stack([column.factors[0].astype(np.int32) for column in self._columns], 1)

    def _take(self, table: Table) -> None:
        self.mixer = self.mixer.with_rows(table)
        self._rows = table
        if self._columns:
            codes = [column.codes_of(cells) for column, cells in zip(self._columns, table.cells.T, strict=True)]
            self._rows = Table(np.stack(codes, 1, dtype=np.int32))

    def payoffs(self, inputs: Array, references: Array, coalitions: Array) -> Array:
        return self.mixer.mix(coalitions, len(self.background) + inputs, references)

    def active(self, position: int, references: Array) -> Array:
        """A cell that equals the reference's cannot matter."""
        own = self._rows.row(position)
        if isinstance(self.background, SparseTable):
            stored = self.background.native[references].tocoo()
            differs = np.tile(own != 0, (len(references), 1))
            differs[stored.row, stored.col] = stored.data != own[stored.col]
        else:
            differs = (others := self._codes.take(references, 0)) != own
            gaps = np.flatnonzero(own != own)
            differs[:, gaps] = others[:, gaps] == others[:, gaps]
        if len(self.players) == len(own):
            return differs
        membership = sparse.csr_array((np.ones(len(own), bool), (np.arange(len(own)), self.players.of_column)))
        return np.asarray(differs @ membership, bool)


class AdditiveControl:
    """Each background value's part in the background's own predictions, by an additive fit to bins of the columns.

    A player's value against a background row is mostly the opposite of that part, and its mean over all rows is
    known. So it removes most of the error of sampling the background, and costs no prediction.
    """

    N_BINS, N_SWEEPS, MAX_ROWS = 24, 6, 50_000

    def __init__(self, players: Players, background: Table, outputs: Array) -> None:
        self.players = players
        bins = (Column(cells).bins(self.N_BINS, 2 * self.N_BINS) for cells in background.cells.T)
        self.codes = np.stack([each.codes.astype(np.uint8) for each in bins], 1)
        self.parts = np.zeros((background.width, int(self.codes.max()) + 1, outputs.shape[1]))
        fitted = slice(None, None, len(background) // self.MAX_ROWS + 1)
        residual = (outputs - outputs.mean(0))[fitted]
        for _ in range(self.N_SWEEPS):
            for parts, codes in zip(self.parts, self.codes[fitted].T, strict=True):
                residual += parts[codes]
                sums = np.stack([np.bincount(codes, each, len(parts)) for each in residual.T], 1)
                parts[:] = sums / (np.bincount(codes, minlength=len(parts))[:, None] + 5)
                residual -= parts[codes]
        for parts, codes in zip(self.parts, self.codes.T, strict=True):
            parts -= np.bincount(codes, minlength=len(parts)) @ parts / len(codes)

    def __call__(self, references: Array) -> Array:
        by_column = self.parts[np.arange(len(self.parts)), self.codes[references]]
        return self.players.summed(by_column)
