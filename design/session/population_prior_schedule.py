"""When a study's population prior is refitted, and to how many participants."""

from tradeoff.design.selection.rules import POPULATION_PRIOR_RULES
from tradeoff.design.study.blocks import ChoiceBlock
from tradeoff.design.study.study import Study

MIN_TRAINING_PARTICIPANTS = 8
# More participants than this no longer change the selected offers. The most recent are used, so
# that the prior tracks a drifting sample.
MAX_TRAINING_PARTICIPANTS = 200

_GROWTH_FACTOR = 1.25


def is_refresh_due(finished_count: int, previous_count: int) -> bool:
    """`finished_count` is the uncapped number of finished participants, and `previous_count` its
    value at the last refit, or 0. The interval grows with the sample, up to half the maximum sample
    size."""
    step = min(previous_count * (_GROWTH_FACTOR - 1), MAX_TRAINING_PARTICIPANTS / 2)
    return finished_count >= MIN_TRAINING_PARTICIPANTS and abs(
        finished_count - previous_count
    ) >= max(step, 1)


def list_learning_blocks(study: Study) -> list[ChoiceBlock]:
    """Blocks with `learn_prior` whose rule, in at least one condition, uses a population prior."""
    rule_overrides = {
        (name, variation.selection)
        for condition in study.conditions
        for name, variation in condition.blocks.items()
    }
    return [
        block
        for block in study.choice_blocks
        if block.learn_prior
        if any(
            rule == block.selection or (block.label, rule) in rule_overrides
            for rule in POPULATION_PRIOR_RULES
        )
    ]
