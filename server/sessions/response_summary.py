"""A session's running response summary, so that listing participants reads no trials."""

from pydantic import BaseModel

from tradeoff.design.phases.decision import get_dominant_option
from tradeoff.design.session.estimates import PhaseSummary, record_estimate
from tradeoff.design.session.messages import Response
from tradeoff.design.session.state import Estimate
from tradeoff.design.trial import Trial

FAST_RESPONSE_MS = 300
# The interval between two answers covers a network round trip, a frame and a choice.
MIN_INTERVAL_MS = 150
_CLOCK_TOLERANCE_MS = 250
_MIN_IMPOSSIBLE_COUNT = 5


class ResponseSummary(BaseModel):
    """Counts of responses by kind. The field names are stored in `sessions.tally`."""

    phases: list[PhaseSummary] = []
    missed: int = 0
    fast: int = 0
    left: int = 0
    right: int = 0
    lost_focus: int = 0
    catches: int = 0
    catches_failed: int = 0
    impossible: int = 0
    """Answers that arrived within `MIN_INTERVAL_MS`, or sooner than their own `rt_ms`."""
    last_answered_at: float | None = None

    def has_impossible_timing(self, answer_count: int) -> bool:
        return self.impossible >= _MIN_IMPOSSIBLE_COUNT and self.impossible > answer_count / 2

    def add_response(
        self,
        trial: Trial,
        response: Response,
        estimate: Estimate | None,
        *,
        started_at: float,
        answered_at: float,
    ) -> None:
        """Update the counts with one response.

        A client receives a trial only after the previous response is stored, so the server-side
        interval between responses is an upper bound on the response time.
        """
        interval_ms = 1000 * (answered_at - (self.last_answered_at or started_at))
        rt_ms = interval_ms if response.rt_ms is None else response.rt_ms
        self.last_answered_at = answered_at
        self.impossible += interval_ms < max(MIN_INTERVAL_MS, rt_ms - _CLOCK_TOLERANCE_MS)
        is_missed = response.choice is None and response.rating is None
        self.missed += is_missed
        self.fast += not is_missed and min(rt_ms, interval_ms) < FAST_RESPONSE_MS
        self.lost_focus += response.lost_focus
        if trial.low_side and not is_missed:
            is_left = (response.choice == "low") == (trial.low_side == "left")
            self.left += is_left
            self.right += not is_left
        if trial.catch and trial.offer:
            self.catches += 1
            self.catches_failed += response.choice != get_dominant_option(trial.offer)
        if estimate:
            record_estimate(self.phases, trial, response.choice, estimate)
