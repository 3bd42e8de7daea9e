"""The data dictionary: the type and meaning of every exported column."""

from typing import NamedTuple


class Variable(NamedTuple):
    type: type[str | int | float]
    description: str


_COST = "days for delay, the chance of winning nothing (0 to 1) for risk, a level for effort"

_VARIABLES = {
    "participant": Variable(str, "A random pseudonym. It is not the recruiter's id"),
    "block": Variable(str, "The block's name in the study file"),
    "phase": Variable(str, "decision1, prediction1, decision2 and so on"),
    "trial": Variable(int, "Counted from 1 within the phase; for an event, within the session"),
    "reward_low": Variable(float, "The reward of the low option (less reward, less cost)"),
    "cost_low": Variable(float, f"The cost of the low option: {_COST}"),
    "reward_high": Variable(float, "The reward of the high option (more reward, more cost)"),
    "cost_high": Variable(float, f"The cost of the high option: {_COST}"),
    "choice": Variable(
        str,
        "low or high, which in a prediction phase is the guess; yes or no for an item; "
        "empty if the trial was missed",
    ),
    "other_choice": Variable(str, "What the simulated Other chose, in a prediction phase"),
    "rt_ms": Variable(float, "The response time in milliseconds, as the client measured it"),
    "low_side": Variable(str, "Where the low option was shown: left or right"),
    "other_log_alpha": Variable(float, "The simulated Other's log alpha (aversion to the cost)"),
    "other_log_beta": Variable(float, "The simulated Other's log beta (consistency)"),
    "catch": Variable(int, "1 on a catch trial, in which one option is plainly better"),
    "paid": Variable(int, "1 on the trial that was drawn to decide the session's bonus"),
    "lost_focus": Variable(int, "1 if the page was hidden or left during the trial"),
    "session_status": Variable(str, "finished, active, expired, declined or screened_out"),
    "condition": Variable(
        str, "The study's condition; in the items table, for whom the choice was made"
    ),
    "study_condition": Variable(str, "The study's condition"),
    "version": Variable(int, "The version of the study that the participant ran"),
    "cost_type": Variable(str, "delay, effort or risk"),
    "other": Variable(str, "The kind of Other in the block: same, different or noisy"),
    "utility": Variable(str, "The utility function under which offers were chosen"),
    "lapse": Variable(float, "The share of answers that the model takes to be random"),
    "item": Variable(str, "The item's name"),
    "attribute": Variable(str, "What the item was rated on"),
    "rating": Variable(int, "From 1 to the top of the block's scale"),
    "rating_scale": Variable(int, "The highest rating that could be given"),
    "time_limit_ms": Variable(int, "The milliseconds allowed for an answer; empty if unlimited"),
    "block_order": Variable(str, "The blocks in the order run, with a space between"),
    "answered": Variable(int, "Trials done, missed ones included"),
    "minutes": Variable(float, "From joining to the end, or to when they were last seen"),
    "missed": Variable(int, "Trials with no answer in time"),
    "fast": Variable(int, "Answers faster than 300 ms"),
    "trials_unfocused": Variable(int, "Trials during which the page was hidden or left"),
    "catches": Variable(int, "Catch trials shown"),
    "catches_failed": Variable(int, "Catch trials answered wrongly or missed"),
    "flags": Variable(str, "Quality flags, with a space between"),
    "exclusion": Variable(str, "Why the lab excluded the participant; empty if it did not"),
    "trials": Variable(int, "The answered trials behind the estimate, without catch trials"),
    "parameter": Variable(
        str,
        "log_alpha (aversion to the cost), log_beta (consistency), a utility's third parameter, "
        "or p(UTILITY), the probability of that utility among the block's rivals",
    ),
    "mean": Variable(float, "The posterior mean, on the natural log scale where the name says so"),
    "sd": Variable(float, "The posterior standard deviation"),
    "event": Variable(str, "calibration, effort, comprehension or resumed"),
    "name": Variable(str, "The calibrated block, or the comprehension check"),
    "seconds": Variable(float, "When the event came, counted from joining"),
    "value": Variable(float, "The calibrated maximum, the effort achieved, or the seconds away"),
    "unit": Variable(str, "What a calibration's value counts"),
    "success": Variable(int, "1 if the effort was reached or the check was passed"),
}


def get_variable(column: str, attributes: tuple[str, ...] = ()) -> Variable:
    """`attributes` are the columns that a study names itself, in its items table."""
    if column in attributes:
        return Variable(int, f"The participant's own rating of the item's {column}")
    if column.startswith("prior_"):
        parameter, _, moment = column.removeprefix("prior_").rpartition("_")
        return Variable(float, f"The {moment} of the block's Gaussian prior on {parameter}")
    return _VARIABLES[column]
