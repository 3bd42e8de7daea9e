"""Studies and a deterministic participant for the tests of `Experiment`."""

from tests.support.servers import DELAY_BLOCK, choose_response

OFFER = {"reward_low": 50, "cost_low": 0, "reward_high": 100, "cost_high": 30}
ITEMS = {"kind": "items", "items": ["apple", "cake", "kale", "crisps"]}
EFFORT = {"cost_type": "effort", "trials": 4, "effort": {"performed": 0.5}}


def build_study(*blocks, **overrides):
    blocks = [b if b.get("kind") == "items" else DELAY_BLOCK | b for b in blocks or [{"trials": 6}]]
    return {"slug": "study", "blocks": blocks, **overrides}


def get_response(trial):
    """Return the response body for a trial's JSON. Every seventh choice is missed."""
    answer = choose_response(trial)
    if not isinstance(answer, dict):
        answer = {"choice": None if trial["index"] % 7 == 5 else answer}
    return answer | {"rt_ms": 700.5 + trial["index"], "lost_focus": trial["index"] % 4 == 1}


def answer_trials(experiment, stop_index=None):
    while (trial := experiment.ask()) and trial.index != stop_index:
        experiment.tell(**get_response(trial.model_dump()))
    return experiment
