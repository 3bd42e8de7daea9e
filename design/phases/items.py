"""Phases of an `items` block: rating the items, then accepting or rejecting them."""

from collections import defaultdict
from dataclasses import dataclass
from itertools import islice, zip_longest

import numpy as np

from tradeoff.design.phases.base import Phase, PhaseContext, TrialSelection, encode_choice
from tradeoff.design.study.items import ItemsBlock
from tradeoff.design.trial import TrialAnswer, TrialKind
from tradeoff.models.errors import InputError


@dataclass(frozen=True, eq=False)
class RatingPhase(Phase[ItemsBlock]):
    """Ratings of all items, one attribute at a time. Items and attributes are shuffled."""

    @property
    def kind(self) -> TrialKind:
        return "rating"

    @property
    def length(self) -> int:
        return len(self.block.items) * len(self.block.attributes)

    def select_trial(self, context: PhaseContext) -> TrialSelection | None:
        items, attributes = self.block.items, self.block.attributes
        attribute_position, item_position = divmod(len(context.history.shown), len(items))
        if attribute_position == len(attributes):
            return None
        attribute = context.random.draw_permutation("attributes", len(attributes))[
            attribute_position
        ]
        item = context.random.draw_permutation(f"rating/{attribute_position}", len(items))[
            item_position
        ]
        fields = {"item": items[item].name, "attribute": attributes[attribute].name}
        return item * len(attributes) + attribute, fields

    def encode_answer(self, answer: TrialAnswer) -> int:
        if answer.choice is not None:
            raise InputError("this trial takes a rating, not a choice", "choice")
        if answer.rating is None or not 1 <= answer.rating <= self.block.scale:
            raise InputError(f"must be from 1 to {self.block.scale} on this trial", "rating")
        return answer.rating


@dataclass(frozen=True, eq=False)
class AcceptancePhase(Phase[ItemsBlock]):
    """Yes/no choices for one recipient. Every recipient gets the same items, in a new order."""

    @property
    def kind(self) -> TrialKind:
        return "acceptance"

    @property
    def length(self) -> int:
        return self.block.trial_count

    def select_trial(self, context: PhaseContext) -> TrialSelection | None:
        position, attributes = len(context.history.shown), self.block.attributes
        if position == self.length:
            return None
        sorted_ratings = np.array(context.baseline.answers)[np.argsort(context.baseline.shown)]
        ratings = [tuple(row) for row in sorted_ratings.reshape(-1, len(attributes)).tolist()]
        order = context.random.draw_permutation(f"{self.name}/order", self.length)
        item = self._sample_stratified(ratings, context)[order[position]]
        item_ratings = {
            attribute.name: rating
            for attribute, rating in zip(attributes, ratings[item], strict=True)
        }
        return item, {"item": self.block.items[item].name, "ratings": item_ratings}

    def encode_answer(self, answer: TrialAnswer) -> int:
        return encode_choice(answer, "yes", "no")

    def _sample_stratified(
        self, ratings: list[tuple[int, ...]], context: PhaseContext
    ) -> list[int]:
        """Round-robin over the distinct rating tuples, with each item at most `block.repeats`
        times."""
        items_by_ratings = defaultdict(list)
        for item in context.random.draw_permutation("spread", len(ratings)):
            items_by_ratings[ratings[item]].append(item)
        rounds = zip_longest(*(items * self.block.repeats for items in items_by_ratings.values()))
        return list(
            islice((item for row in rounds for item in row if item is not None), self.length)
        )
