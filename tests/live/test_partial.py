"""Replies that are less than the whole answer, and what a server says of its metrics."""

import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from servers import Prometheus, following, frame, needs_prometheus, serving

from isingwatch.live.counters import Counters
from isingwatch.live.follower import Remark
from isingwatch.live.queries import Query
from isingwatch.live.server import Server

FIRST = (int(time.time()) // 60 - 1000) * 60
TIMES = FIRST + 60 * np.arange(600)


def matrix(labels, times, values, **rest):
    series = {"metric": labels, "values": [[int(t), str(v)] for t, v in zip(times, values, strict=True)]}
    return {"status": "success", "data": {"resultType": "matrix", "result": [series]}, **rest}


@needs_prometheus
def test_rows_are_fetched_again_when_a_remote_store_is_back(tmp_path_factory):
    def part(name, **options):
        history = {f'load{{part="{name}"}}': pd.Series(1.0, TIMES)}
        return Prometheus(tmp_path_factory.mktemp(name), history, **options)

    with part("far") as store:
        reads = {"remote_read": [{"url": f"{store.url}/api/v1/read", "read_recent": True}]}
        with part("near", configuration=reads) as server:
            found = []
            for item in following(server.url, ["sum(load)"], FIRST, int(TIMES[-1]), 60):
                found.append(item)
                if len(found) == 1:
                    store.kill()
                elif len(found) == 4:
                    store.start()
    assert frame(found)["{}"].to_dict() == dict.fromkeys(TIMES, 2)
    warning, recovery = (item.text for item in found if isinstance(item, Remark))
    assert ("remote_read" in warning, "answers again" in recovery) == (True, True)


@pytest.mark.parametrize(
    ("flaw", "is_partial"),
    [
        ({"isPartial": True}, True),
        ({"warnings": ["PromQL info: not a counter", "receive series from a store: unavailable"]}, True),
        ({"isPartial": False, "warnings": ["PromQL warning: bad bucket"], "infos": ["anything"]}, False),
    ],
)
def test_a_partial_reply_is_retried_and_an_annotation_is_a_note(flaw, is_partial):
    requests = []

    def answer(request):
        requests.append(request.form)
        times = range(int(float(request.form["start"])), int(float(request.form["end"])) + 1, 60)
        if 1 < len(requests) < 15:
            return 200, matrix({}, times, [2 - is_partial] * len(times), **flaw)
        return 200, matrix({}, times, [2] * len(times))

    with serving(answer) as address:
        found = list(following(address, ["load"], FIRST, int(TIMES[-1]), 60))
    assert frame(found)["{}"].to_dict() == dict.fromkeys(TIMES, 2)
    assert [item.is_warning for item in found if isinstance(item, Remark)] == [is_partial, False]


@pytest.mark.parametrize(
    ("metric", "types", "is_counter"),
    [
        ("jobs_total", {"jobs": "counter"}, True),
        ("jobs_count", {"jobs": "histogram"}, True),
        ("jobs_total", {}, False),
        ("jobs_count", {"jobs": "counter"}, False),
        ("jobs_total", {"jobs": "counter", "jobs_total": "gauge"}, False),
    ],
)
def test_a_counter_that_is_often_reset_is_known_by_its_familys_metadata(metric, types, is_counter):
    def answer(request):
        if (name := request.form.get("metric")) is None:
            return 200, matrix({}, [], [])
        return 200, {"status": "success", "data": {name: [{"type": types[name]}]} if name in types else {}}

    reply = matrix({"__name__": metric}, TIMES[:6], [0, 120, 0, 120, 0, 120])
    with serving(answer) as address, closing(Server(address)) as server:
        table = Counters(server, 60_000, {}).table(Query.parse(f"{metric} >= 0"), reply)
    assert table.columns[0][1] == (2 if is_counter else 120)
