"""Refusing at once a job that cannot fit in memory."""

import psutil

from isingwatch.errors import InputError

_GIBIBYTE = 2**30


def require_memory(bytes_needed: float, node_count: int) -> None:
    # The machine's total, not what is free now, so that the same job always gets the same answer.
    limit = 0.8 * psutil.virtual_memory().total
    if bytes_needed > limit:
        raise InputError(
            f"watching {node_count:,} nodes needs about {bytes_needed / _GIBIBYTE:,.1f} GiB of memory, and "
            f"this machine can give {limit / _GIBIBYTE:,.1f} GiB: leave columns out (--ignore), or spread "
            "the pairs over a cluster (--scheduler); if the signals are the table's rows, use --transpose"
        )
