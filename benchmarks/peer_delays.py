"""Delay and ARL beside the peers that learn their baseline, on the same tables.

python benchmarks/peer_delays.py [--runs N]

Twenty unlinked nodes gain an edge of 0.5 after 500 rows. Runs that alarm earlier are dropped.
"""

import argparse

import numpy as np
from peers import Adwin, Grid, products

import isingwatch as iw

TRAIN, ARL = 500, 2000
MODEL = iw.Ising(20)
# ADWIN has no calibration. This setting falls short of the ARL, which favours its delay.
ADWIN_DELTA = 0.0232


def ours(table):
    alarms = iw.watch(table, train=TRAIN, arl=ARL, look_for="added", first=True)
    return alarms[0].row if alarms else None


def theirs(peer):
    return lambda table: (found := peer.first_alarm(products(table)[0])) and found[0]


def delay(first_alarm, runs):
    changed, delays = MODEL.with_coupling(3, 11, 0.5), []
    for seed in range(runs):
        rng = np.random.default_rng(seed)
        table = np.vstack([MODEL.sample(TRAIN, rng), changed.sample(1500, rng)])
        row = first_alarm(table)
        if row is None or row >= TRAIN:
            delays.append((row or len(table)) + 1 - TRAIN)
    return np.mean(delays), np.std(delays) / np.sqrt(len(delays))


def run_length(first_alarm, runs):
    """Rows watched per alarm, from the end of the training on."""
    found = [first_alarm(MODEL.sample(TRAIN + 4 * ARL, seed)) for seed in range(runs)]
    found = [row for row in found if row is None or row >= TRAIN]
    alarms = sum(row is not None for row in found)
    mean = sum(4 * ARL if row is None else row + 1 - TRAIN for row in found) / alarms
    return mean, mean / np.sqrt(alarms)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    runs = parser.parse_args().runs
    grid = Grid.calibrated(products(MODEL.sample(50_000, 0))[0], ARL, paths=500)
    print("| | Mean delay | ARL reached |\n|---|---|---|")
    for name, detect in (
        ("isingwatch", ours),
        ("ADWIN", theirs(Adwin(ADWIN_DELTA))),
        ("`gridcp`", theirs(grid)),
    ):
        figures = *delay(detect, runs), *run_length(detect, runs // 8)
        print("| {} | {:.1f} ± {:.1f} | {:,.0f} ± {:,.0f} |".format(name, *figures), flush=True)


if __name__ == "__main__":
    main()
