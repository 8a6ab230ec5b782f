"""What a tile of pairs costs a worker, and what is sent to it. Prints the figures of docs/scaling.md.

python benchmarks/cluster.py
"""

import pickle
import time

from distributed import Client, LocalCluster
from speed import fair

import isingwatch as iw
from isingwatch.core.workers import Workers

NODES, TRAIN, BATCH = 4000, 8192, 4096
PAIRS = NODES * (NODES - 1) / 2


class MeteredWorkers(Workers):
    """Runs each task here, on a copy of what would be sent."""

    remote = True

    def __init__(self):
        super().__init__()
        self.searches = []

    def map(self, function, shared, pieces):
        sent = pickle.dumps(shared)
        shared, start = pickle.loads(sent), time.process_time()
        results = [function(shared, piece) for piece in pieces]
        self.searches.append(
            (time.process_time() - start, len(sent), len(pieces), len(pickle.dumps(results[0])))
        )
        return results


def watch_in_batches(monitor, table):
    monitor.update(table[:TRAIN])
    for start in range(TRAIN, len(table), BATCH):
        monitor.update(table[start : start + BATCH])


def main():
    iw.watch(fair(600, 10))
    table, monitor = fair(TRAIN + 2 * BATCH, NODES), iw.Monitor(train=TRAIN, arl=1e9)
    workers = monitor._kit.workers = MeteredWorkers()
    start = time.process_time()
    watch_in_batches(monitor, table)
    (first, *_), (second, sent, tasks, returned) = workers.searches
    client_seconds = time.process_time() - start - first - second
    print(f"{tasks} tiles of {PAIRS / tasks:,.0f} pairs, {second / tasks:.2f} s each for {BATCH:,} rows")
    print(f"Workers: {second / PAIRS / BATCH * 1e9:.2f} ns per pair and row")
    print(f"And once for each new baseline: {(first - second) / PAIRS * 1e9:.0f} ns per pair")
    print(f"Client: {client_seconds / table.size * 1e9:.0f} ns per node and row")
    print(f"Sent to each worker for a batch: {sent / NODES:,.0f} bytes per node, at {len(table):,} rows")
    print(f"Returned for each tile: {returned} bytes")

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster) as client,
    ):
        iw.watch(fair(600, 100), scheduler=client)
        for name, scheduler in ("One thread", None), ("Two workers on loopback", client):
            start = time.perf_counter()
            watch_in_batches(iw.Monitor(train=TRAIN, arl=1e9, scheduler=scheduler), table)
            print(f"{name}: {time.perf_counter() - start:.1f} s")


if __name__ == "__main__":
    main()
