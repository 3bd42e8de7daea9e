"""The PyDDM process of benchmarks.diffusion_speed. It reads one JSON job per line."""

import json
import logging
import sys
import time

import numpy as np
import pyddm

RANGES = {
    "w_taste": (-0.2, 0.2),
    "w_health": (-0.2, 0.2),
    "z": (0.05, 0.2),
    "ter": (0.1, 0.6),
    "switch": (0, 1),
}


def build_model(job, parameters):
    anchor_taste, anchor_health = job["anchor"]

    def compute_constant_drift(taste, health, w_taste, w_health):
        return w_taste * taste + w_health * health

    def compute_step_drift(t, taste, health, w_taste, w_health, switch):
        if t < switch:
            return anchor_taste * taste + anchor_health * health
        return w_taste * taste + w_health * health

    def compute_ramp_drift(t, taste, health, w_taste, w_health, switch, rate):
        initial_drift = anchor_taste * taste + anchor_health * health
        max_change = rate * max(t - switch, 0)
        return initial_drift + min(
            max(w_taste * taste + w_health * health - initial_drift, -max_change), max_change
        )

    drift = (compute_constant_drift, compute_step_drift, compute_ramp_drift, compute_ramp_drift)[
        job["model"]
    ]
    used_names = {*drift.__code__.co_varnames[: drift.__code__.co_argcount], "z", "ter"}
    return pyddm.gddm(
        drift=drift,
        noise=0.1,
        bound="z",
        nondecision="ter",
        mixture_coef=job["contaminant"],
        parameters={name: value for name, value in parameters.items() if name in used_names},
        conditions=["taste", "health"],
        T_dur=float(np.ceil(max(job["rows"][0]))),
    )


def fit_model(model, sample, deadline):
    """Return the loss of PyDDM's default fit, or NaN if it has not finished by `deadline`."""

    def check_deadline(*_, **__):
        if time.process_time() > deadline:
            raise TimeoutError

    try:
        model.fit(sample, fitparams={"seed": 0, "callback": check_deadline}, verbose=False)
    except TimeoutError:
        return np.nan
    return model.fitresult.value()


def main():
    pyddm.set_log_level(logging.ERROR)
    for line in sys.stdin:
        job = json.loads(line)
        sample = pyddm.Sample.from_numpy_array(np.array(job["rows"]).T, ["taste", "health"])
        model = build_model(job, job.get("parameters", RANGES))
        loss = pyddm.LossLikelihood(
            sample, required_conditions=model.required_conditions, dt=model.dt, T_dur=model.T_dur
        )
        start_time = time.process_time()
        if "parameters" in job:
            value = loss.loss(model)
        else:
            value = fit_model(model, sample, start_time + job["timeout_seconds"])
        print(json.dumps([time.process_time() - start_time, -value]), flush=True)


if __name__ == "__main__":
    main()
