"""The rows' scores over a whole run, in bins that widen as it grows."""

from dataclasses import dataclass, field

import numpy as np

from isingwatch.core.arrays import Floats, Integers


@dataclass
class ScorePeaks:
    """Each bin keeps its highest figures, so that no brief fault is lost however long the run."""

    first_row: int
    rows_in_a_bin: int = 1
    peaks: Floats = field(default_factory=lambda: np.zeros((0, 1), np.float32))
    """Bin x (the total, and then each column's share of it). NaN where no row was scored."""

    def take(self, row: int, shares: Floats, most_bins: int) -> None:
        """`shares` is row x column, from `row` on."""
        last = row + len(shares) - 1 - self.first_row
        while last // self.rows_in_a_bin >= most_bins:
            self.rows_in_a_bin *= 2
            self.peaks = np.fmax.reduceat(self.peaks, np.arange(0, len(self.peaks), 2))
        bins = np.arange(row - self.first_row, last + 1) // self.rows_in_a_bin
        if (lacking := bins[-1] + 1 - len(self.peaks)) > 0:
            self.peaks = np.vstack([self.peaks, np.full((lacking, self.peaks.shape[1]), np.nan, np.float32)])
        starts, own = np.flatnonzero(np.diff(bins, prepend=-1)), self.peaks[bins[0] : bins[-1] + 1]
        np.fmax(own[:, 0], np.fmax.reduceat(shares.sum(axis=1), starts), out=own[:, 0])
        np.fmax(own[:, 1:], np.fmax.reduceat(shares, starts), out=own[:, 1:])

    def rearrange(self, places: Integers) -> None:
        """`places` says where each column was, with -1 for a new one."""
        blank = np.full(len(self.peaks), np.nan, np.float32)
        self.peaks = np.column_stack([self.peaks, blank])[:, np.r_[0, np.where(places < 0, -1, places + 1)]]
