import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

import isingwatch as iw
from isingwatch.core.one_thread import one_thread
from isingwatch.diagnose import shapes


def fewest_threads():
    return min(pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas")


def test_the_limit_lasts_until_its_last_holder_is_done_in_any_order():
    with threadpool_limits(2, "blas"):
        before, first, second = fewest_threads(), one_thread(), one_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert fewest_threads() == 1
        second.__exit__(None, None, None)
        assert fewest_threads() == before


def test_a_changed_shape_is_followed_on_one_thread(monkeypatch):
    """Further threads would spin for as long as its incident is open."""
    table = np.sin(np.arange(1600) / 8)[:, None] + 0.05 * np.random.default_rng(0).normal(size=(1600, 1))
    table[1400:, 0] = np.sin(np.arange(200) / 2)
    threads, distances = set(), shapes._distances
    monkeypatch.setattr(
        shapes, "_distances", lambda *given: threads.add(fewest_threads()) or distances(*given)
    )
    with threadpool_limits(2, "blas"):
        iw.watch(table, train=1000, threshold=1000)
    assert threads == {1}
