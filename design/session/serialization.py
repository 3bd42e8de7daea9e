"""Sessions and trials as flat column values, and back. The keys and encodings are stored data."""

import json
from typing import Any

from pydantic import TypeAdapter

from tradeoff.design.session.plan import SessionPlan
from tradeoff.design.session.state import Session, SessionCursor
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.trial import Trial
from tradeoff.models.choice.offers import OFFER_FIELDS
from tradeoff.models.inference.posterior import Posterior

_CURSOR_ADAPTER = TypeAdapter(SessionCursor)
_SCALAR_FIELDS = (
    *("block", "phase", "position", "low_side", "catch", "paid", "performed"),
    *("other_choice", "other_log_alpha", "other_log_beta", "item", "attribute"),
)


def serialize_session(session: Session) -> dict[str, Any]:
    return {
        "place": _CURSOR_ADAPTER.dump_json(session.cursor).decode(),
        "posterior": b"".join(posterior.to_bytes() for posterior in session.posteriors),
    }


def deserialize_cursor(text: str) -> SessionCursor:
    return _CURSOR_ADAPTER.validate_json(text)


def deserialize_session(
    plan: SessionPlan, cursor: SessionCursor, posterior_bytes: bytes
) -> Session:
    block = plan.phases[cursor.phase].block
    models = block.compiled.models if isinstance(block, ChoiceBlock) else ()
    return Session(plan, cursor, Posterior.from_bytes(models, posterior_bytes))


def serialize_trial(trial: Trial) -> dict[str, Any]:
    return {
        "number": trial.index,
        "ratings": json.dumps(trial.ratings) if trial.ratings else None,
        **dict(zip(OFFER_FIELDS, trial.offer or (None,) * len(OFFER_FIELDS), strict=True)),
        **{field: getattr(trial, field) for field in _SCALAR_FIELDS},
    }


def deserialize_trial(row: Any) -> Trial:
    """`row` has an attribute for each key of `serialize_trial`."""
    offer = (row.reward_low, row.cost_low, row.reward_high, row.cost_high)
    return Trial(
        index=row.number,
        offer=None if row.reward_low is None else offer,
        ratings=json.loads(row.ratings) if row.ratings else None,
        **{field: getattr(row, field) for field in _SCALAR_FIELDS},
    )
