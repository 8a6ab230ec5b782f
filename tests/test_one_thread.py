import numpy  # noqa: F401  It loads the matrix routines.
from threadpoolctl import threadpool_info, threadpool_limits

from isingwatch.core.one_thread import one_thread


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
