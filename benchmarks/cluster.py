"""What one task costs a worker, and what is sent to it. Prints the figures of docs/scaling.md.

python benchmarks/cluster.py
"""

import pickle
import time

from speed import fair

import isingwatch as iw
from isingwatch.rules.workers import Workers

NODES, TRAIN, ROWS = 3000, 4096, 4096


class MeteredWorkers(Workers):
    """Runs each task here, on copies, as a worker would."""

    remote = True

    def __init__(self):
        super().__init__()
        self.tasks = self.shared_bytes = self.task_bytes = self.seconds = 0

    def map(self, function, shared, pieces):
        sent, results = pickle.dumps(shared), []
        self.shared_bytes += len(sent)
        for piece in pieces:
            arguments = pickle.loads(sent), pickle.loads(pickle.dumps(piece))
            start = time.process_time()
            results.append(function(*arguments))
            self.seconds += time.process_time() - start
            self.tasks += 1
            self.task_bytes += len(pickle.dumps(piece)) + len(pickle.dumps(results[-1]))
        return results


def main():
    iw.watch(fair(600, 10))
    monitor = iw.Monitor(train=TRAIN, arl=1e9)
    workers = monitor._workers = MeteredWorkers()
    table, start = fair(TRAIN + ROWS, NODES), time.process_time()
    monitor.update(table)
    elsewhere = time.process_time() - start - workers.seconds
    pairs = NODES * (NODES - 1) / 2
    tasks = workers.tasks
    print(f"{tasks} tasks of {pairs / tasks:,.0f} pairs, {workers.seconds / tasks:.2f} s each")
    print(f"Workers: {workers.seconds / pairs / ROWS * 1e9:.3f} ns per pair and row")
    print(f"Client: {elsewhere / NODES / len(table) * 1e9:.0f} ns per node and row")
    print(f"Sent to each worker: {workers.shared_bytes / NODES:,.0f} bytes per node")
    print(f"Sent and returned for each task: {workers.task_bytes / workers.tasks:,.0f} bytes")


if __name__ == "__main__":
    main()
