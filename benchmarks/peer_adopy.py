"""The ADOpy process of benchmarks.adopy, which runs in a separate environment.

Reads a job as one line of JSON, then times one selection and update for each further line.
"""

import json
import resource
import sys
import time

import numpy as np
from adopy import Engine
from adopy.tasks.dd import ModelHyp, TaskDD

job = json.loads(sys.stdin.readline())
offer_fields = ("r_ss", "t_ss", "r_ll", "t_ll")
parameters = {
    "k": np.logspace(-5, 0, job["alpha_count"]),
    "tau": np.linspace(0, 5, job["beta_count"] + 1)[1:],
}
offers = dict(zip(offer_fields, job["offer_axes"]))  # noqa: B905
engine = Engine(TaskDD(), ModelHyp(), offers, parameters, {"choice": [0, 1]})
print(len(engine.grid_design), flush=True)
for _ in sys.stdin:
    start_time = time.process_time()
    offer = engine.get_design("optimal")
    chose_later = offer["r_ll"] / (1 + 0.02 * offer["t_ll"]) > offer["r_ss"] / (
        1 + 0.02 * offer["t_ss"]
    )
    engine.update(offer, {"choice": int(chose_later)})
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(time.process_time() - start_time, peak_mb, flush=True)
