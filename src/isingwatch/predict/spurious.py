"""Slow columns correlate by accident. This is what tells a true relation between them from such a one."""

import numpy as np
from scipy import fft

from isingwatch.core.arrays import Flags, Floats, Integers, Values
from isingwatch.core.compiling import summing_kernel
from isingwatch.core.workers import Workers
from isingwatch.predict.design import Design
from isingwatch.predict.regression import Shape, Terms
from isingwatch.stats.series import centred

_LEAST_GAIN_IF_RELATED = 0.2
_LEAST_GAIN_IF_CLOSE, _NATS_IF_CLOSE = 0.5, 40.0
"""Slow columns have few independent values, but no accident makes one follow another in every swing."""


class SpuriousRegression:
    def __init__(self, design: Design, related: Integers, workers: Workers) -> None:
        """`related` is column x any: the sources that are known by other means to be related to each.

        There, any factor stands for all.
        """
        self._design, self._related = design, np.minimum(related, design.columns)
        sources = np.arange(design.columns + len(design.factors))
        blocks = np.array_split(sources, len(sources) // 64 + 1)
        self._spectra = np.vstack(
            workers.local.map(lambda _, own: _spectra(design.sources(own)), None, blocks)
        )

    def weigh(
        self, targets: Integers, terms: Terms, slopes: Floats, rivals: Terms, gains: Floats
    ) -> tuple[Floats, Flags]:
        """Target x rival: how many rows count as one (Bartlett), and whether it is surely no accident.

        `terms` and `slopes` are those that each target has so far. Rivals that gain nothing are not weighed.
        """
        design, ratios, is_sure = self._design, np.ones(gains.shape), np.zeros(gains.shape, np.bool_)
        hopeful, (jobs, places) = gains.any(axis=1), np.nonzero(gains)
        residuals = design.residuals(targets[hopeful], terms[hopeful], slopes[..., hopeful])
        spectra, own = _spectra(residuals), (np.cumsum(hopeful) - 1)[jobs]
        rivals, gains = rivals[jobs, places], gains[jobs, places]
        ratios[jobs, places] = self._ratios(spectra[own], rivals["source"])

        is_related = (np.minimum(rivals["source"], design.columns) == self._related[targets[jobs]].T).any(
            axis=0
        )
        sure = is_related & (gains > _LEAST_GAIN_IF_RELATED)
        is_line = (rivals["shape"] == Shape.LINE) & (rivals["lag"] == 0) & (rivals["source"] < design.columns)
        close = is_line & ~sure & (gains > max(_LEAST_GAIN_IF_CLOSE, 2 * _NATS_IF_CLOSE / design.rows))
        values = self._values_left(residuals[own[close]], rivals["source"][close])
        sure[close] = values * gains[close] / 2 > _NATS_IF_CLOSE
        # Two oscillations of one period have hardly any independent values.
        is_sure[jobs, places] = sure & ~_oscillates(spectra)[own]
        return ratios, is_sure

    def _ratios(self, spectra: Values, sources: Integers) -> Floats:
        return np.asarray(np.maximum(np.vecdot(spectra, self._spectra[sources]) * spectra.shape[1], 1), float)

    def _values_left(self, residuals: Values, sources: Integers) -> Floats:
        """The independent values in what a straight line leaves. A true relation leaves nothing slow."""
        own, other = centred(residuals), centred(self._design.sources(sources))
        # The row before has none of the source's own noise, which would flatten the slope.
        earlier = other[:, :-1]
        slopes = np.vecdot(own[:, 1:], earlier) / np.maximum(np.vecdot(other[:, 1:], earlier), 1e-9)
        left = own - slopes.clip(-1e6, 1e6)[:, None] * other
        return np.asarray(self._design.rows / self._ratios(_spectra(left), sources))


def _spectra(series: Values) -> Values:
    """Series x frequency: shares of the variance."""
    # Some lengths take ten times as long as their neighbours.
    parts = fft.rfft(centred(series), fft.next_fast_len(series.shape[1], real=True))
    shares = np.empty(parts.shape, np.float32)
    _write_shares(parts.view(np.float32), shares)
    return shares


@summing_kernel
def _write_shares(parts: Values, shares: Values) -> None:
    for series in range(len(parts)):
        total = 1e-300
        for place in range(parts.shape[1]):
            total += np.float64(parts[series, place]) * parts[series, place]
        for place in range(shares.shape[1]):
            real, imaginary = np.float64(parts[series, 2 * place]), np.float64(parts[series, 2 * place + 1])
            shares[series, place] = (real * real + imaginary * imaginary) * (1 / total)


def _oscillates(spectra: Values) -> Flags:
    lines = spectra[:, 3:-2] + spectra[:, 4:-1] + spectra[:, 5:]
    return np.asarray(lines.max(axis=1, initial=0) > np.maximum(0.25, spectra[:, :4].sum(axis=1)))
