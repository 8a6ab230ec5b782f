"""Other packages, run on the pair products that their users would build. For comparison only."""

from itertools import combinations

import numpy as np


def products(spins):
    """Rows x pairs of 0 or 1, and the pairs. A missing product is a half, since NaN would blind the peers."""
    pairs = np.array(list(combinations(range(spins.shape[1]), 2)))
    return (spins[:, pairs[:, 0]] * spins[:, pairs[:, 1]] + 1) / 2, pairs


class Grid:
    """`gridcp`: CUSUM on a logarithmic grid."""

    name = "gridcp"

    def __init__(self, threshold):
        self.threshold = threshold

    @staticmethod
    def _score(coins):
        import gridcp.scores

        return gridcp.scores.CUSUM(coins.shape[1], "max", enable_penalty=False)

    @classmethod
    def calibrated(cls, coins, arl, paths=30):
        """With its own calibration, on rows drawn at random from `coins`."""
        import gridcp

        threshold = gridcp.calibrate_threshold_arl(
            cls._score(coins),
            target_arl=arl,
            n_paths=paths,
            pre_sampler=lambda rng: coins[rng.integers(len(coins))],
            rng=1,
            parallel=False,
        )
        return cls(threshold)

    def first_alarm(self, coins, train=0):
        """The row and coin of the first alarm from row `train` on, or None."""
        import gridcp

        detector = gridcp.GridDetector(self._score(coins), self.threshold)
        state = detector.init_state()
        for row, values in enumerate(coins):
            state, found = detector.update(state, values)
            if found["alarm"] and row >= train:
                split = int(np.clip(np.ravel(found["max_split_point"])[0], 1, row))
                return row, np.abs(coins[:split].mean(axis=0) - coins[split : row + 1].mean(axis=0)).argmax()
        return None


class Adwin:
    """`river`'s ADWIN, one for each coin."""

    name = "ADWIN"

    def __init__(self, delta):
        self.delta = delta

    @classmethod
    def calibrated(cls, coins, arl, tosses=4_000_000):
        """It has no calibration. Count false alarms at loose settings, and extend that power law."""
        rng, deltas, rates = np.random.default_rng(1), [0.9, 0.5, 0.25, 0.12], []
        length = min(arl, 4000)
        for delta in deltas:
            alarms = watched = 0
            while watched < tosses:
                coin = rng.choice(coins[:, rng.integers(coins.shape[1])], length)
                found = cls(delta).first_alarm(coin[:, None])
                alarms += found is not None
                watched += length if found is None else found[0] + 1
            rates.append(max(alarms, 0.5) / watched)
        slope, intercept = np.polyfit(np.log(deltas), np.log(rates), 1, w=np.sqrt(rates))
        wanted = -np.log(arl * coins.shape[1])
        return cls(min(np.exp((wanted - intercept) / max(slope, 1)), 0.9))

    def first_alarm(self, coins, train=0):
        from river.drift import ADWIN

        # In stretches, so that coins are not run far past another's alarm.
        detectors = [ADWIN(delta=self.delta, clock=4) for _ in range(coins.shape[1])]
        for start in range(0, len(coins), 128):
            alarms = []
            for coin, detector in enumerate(detectors):
                for row, value in enumerate(coins[start : start + 128, coin].tolist(), start):
                    detector.update(value)
                    if detector.drift_detected and row >= train:
                        alarms.append((row, coin))
                        break
            if alarms:
                return min(alarms)
        return None


def all_alarms(peer, coins, train):
    """The rows of its alarms, when it starts afresh after each."""
    rows, start = [], 0
    while found := peer.first_alarm(coins[start:], train if start == 0 else 0):
        rows.append(start + found[0])
        start = rows[-1] + 1
    return rows
