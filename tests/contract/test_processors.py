"""The kernels give the same alarms on a processor without AVX-512."""

import json
import os
import platform
import subprocess
import sys

import pytest

PROGRAM = """
import json
import numba
import numpy as np
import isingwatch as iw

model = iw.Ising(40)
table = np.vstack([model.sample(1500, 1), model.with_coupling(3, 27, 0.4).sample(1500, 2)]).astype(float)
table[np.random.default_rng(0).random(table.shape) < 0.03] = np.nan
questions = {}, {"model": model, "look_for": "added", "rule": "glr"}
runs = [iw.watch(table, arl=1e6, first=True, **question) for question in questions]
alarms = [[alarm.row, round(alarm.statistic, 8), *alarm.changes[0].nodes] for [alarm] in runs]
_, processor, features = numba.core.registry.cpu_target.target_context.codegen().magic_tuple()
print(json.dumps({"alarms": alarms, "processor": processor, "features": features}))
"""


def run(**environment):
    command = [sys.executable, "-c", PROGRAM]
    return json.loads(subprocess.check_output(command, env=os.environ | environment))


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="AVX-512 exists only on x86")
@pytest.mark.long
def test_alarms_do_not_depend_on_avx512(tmp_path):
    older = run(NUMBA_CPU_NAME="haswell", NUMBA_CPU_FEATURES="", NUMBA_CACHE_DIR=str(tmp_path))
    assert (older["processor"], older["features"]) == ("haswell", "")
    assert [alarm[-2:] for alarm in older["alarms"]] == [[3, 27], [3, 27]]
    assert older["alarms"] == run()["alarms"]
