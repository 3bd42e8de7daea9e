"""The top level of a study file: blocks, conditions, recruitment and wording."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from babel import Locale, UnknownLocaleError
from pydantic import (
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    ValidationInfo,
    field_validator,
    model_validator,
)

from tradeoff.design.selection.rules import RuleName
from tradeoff.design.study.blocks import AlignmentBlock, ChoiceBlock, DecisionBlock, Others
from tradeoff.design.study.bonus import Bonus
from tradeoff.design.study.currencies import CurrencyCode, check_currency
from tradeoff.design.study.fields import Count, Line, Name, Number, StrictModel, Text
from tradeoff.design.study.items import ItemsBlock
from tradeoff.design.study.participant_flow import Comprehension, Recruitment
from tradeoff.design.study.wording import Wording
from tradeoff.models.errors import InputError

MAX_BLOCKS = 12
_STORED_CONTEXT = "stored"

Status = Literal["draft", "open", "paused", "closed"]
AnyBlock = DecisionBlock | AlignmentBlock | ItemsBlock


def _get_block_tag(data: Any) -> str:
    return f"<{data.get('kind') if isinstance(data, dict) else getattr(data, 'kind', None)}>"


TaggedBlock = Annotated[
    Annotated[DecisionBlock, Tag("<decision>")]
    | Annotated[AlignmentBlock, Tag("<alignment>")]
    | Annotated[ItemsBlock, Tag("<items>")],
    Discriminator(
        _get_block_tag,
        custom_error_type="kind",
        custom_error_message="needs a kind: decision, alignment or items",
    ),
]
Order = Annotated[
    Annotated[Literal["fixed", "counterbalanced"], Tag("<named>")]
    | Annotated[
        list[Annotated[list[Name], Field(max_length=MAX_BLOCKS)]],
        Field(min_length=1, max_length=24),
        Tag("<listed>"),
    ],
    Discriminator(lambda data: "<listed>" if isinstance(data, list) else "<named>"),
]


class Variation(StrictModel):
    """A condition's overrides for one block."""

    other: Others | None = None
    selection: RuleName | None = None
    instructions: Text | None = None


class Condition(StrictModel):
    name: Name
    blocks: dict[Name, Variation] = {}
    """The overrides, keyed by block name."""


class Study(StrictModel):
    model_config = ConfigDict(
        json_schema_extra={
            "examples": [{"slug": "pilot", "blocks": [{"kind": "decision", "cost_type": "delay"}]}]
        }
    )

    slug: Name
    """The study's URL path is /s/{slug}."""
    title: Line = "Choices"
    status: Status = "open"
    currency: CurrencyCode = "USD"
    """The currency of the displayed rewards."""
    locale: Annotated[str, StringConstraints(max_length=20)] = "en-US"
    """The locale in which money, numbers and delays are formatted."""
    blocks: Annotated[list[TaggedBlock], Field(min_length=1, max_length=MAX_BLOCKS)]
    conditions: Annotated[list[Condition], Field(max_length=24)] = []
    order: Order = "fixed"
    """The block order: as written, a balanced Latin square, or lists of block names."""
    max_participants: Annotated[Count, Field(ge=1, le=10_000_000)] | None = None
    """The limit on sessions that are finished or active, and neither excluded nor withdrawn."""
    expiry_minutes: Annotated[Number, Field(gt=0, le=525_600)] = 120
    """A session with no answer for this long expires, and frees its slot."""
    consent: Text | None = None
    instructions: Text | None = None
    """Shown once, before the first block's instructions."""
    comprehension: Comprehension | None = None
    debrief: Text | Literal[False] | None = None
    """By default a study with an Other says that the Other was simulated."""
    recruitment: Recruitment = Recruitment()
    bonus: Bonus | None = None
    wording: Wording = Wording()

    @classmethod
    def from_stored(cls, text: str) -> Self:
        """Load a previously accepted study, without the checks that apply only to new studies."""
        return cls.model_validate_json(text, context=_STORED_CONTEXT)

    @property
    def payout_currency(self) -> str:
        return (self.bonus and self.bonus.currency) or self.currency

    @property
    def choice_blocks(self) -> list[ChoiceBlock]:
        return [block for block in self.blocks if isinstance(block, ChoiceBlock)]

    def get_choice_block(self, label: str) -> ChoiceBlock:
        return next(block for block in self.choice_blocks if block.label == label)

    def to_submitted_json(self) -> str:
        """JSON with only the keys that the user set."""
        return self.model_dump_json(by_alias=True, exclude_unset=True, exclude={"status"})

    def to_resolved_json(self) -> str:
        """JSON with all defaults resolved, so that a later release runs the same study."""
        blocks = [block.model_copy(update=block.resolve_defaults()) for block in self.blocks]
        resolved = self.model_copy(update={"blocks": blocks})
        return resolved.model_dump_json(by_alias=True, exclude={"status"}, exclude_none=True)

    @model_validator(mode="before")
    @classmethod
    def _validate_block_count(cls, data: Any) -> Any:
        # Checked first, because each block builds its offers while it is validated.
        blocks = data.get("blocks") if isinstance(data, dict) else None
        if isinstance(blocks, list) and len(blocks) > MAX_BLOCKS:
            raise InputError(
                f"a study may have {MAX_BLOCKS} blocks, and this has {len(blocks)}", "blocks"
            )
        return data

    @field_validator("locale")
    @classmethod
    def _validate_locale(cls, locale: str) -> str:
        try:
            Locale.parse(locale, sep="-")
        except ValueError, UnknownLocaleError:
            raise InputError("is not a known locale; write it like en-GB or de") from None
        return locale

    @field_validator("bonus")
    @classmethod
    def _validate_bonus_cap(cls, bonus: Bonus | None, info: ValidationInfo) -> Bonus | None:
        max_reward = get_reward_range(info.data.get("blocks", ()))[1]
        if bonus is None or not bonus.exceeds_cap(max_reward):
            return bonus
        if "rate" not in bonus.model_fields_set:
            # It stays unset, so that it follows later changes to the cap and the offers.
            values: dict[str, Any] = dict(bonus) | {"rate": bonus.compute_max_rate(max_reward)}
            return Bonus.model_construct(set(bonus.model_fields_set), **values)
        if info.context != _STORED_CONTEXT:
            raise InputError(bonus.describe_capping(max_reward), "cap")
        return bonus

    @model_validator(mode="after")
    def _validate_currencies(self, info: ValidationInfo) -> Self:
        if info.context != _STORED_CONTEXT:
            check_currency(self.currency, "currency")
            check_currency(self.payout_currency, "bonus.currency")
        return self

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        names = [block.label for block in self.blocks]
        _check_distinct(names, "blocks")
        _check_distinct([condition.name for condition in self.conditions], "conditions")
        for index, order in enumerate(self.order if isinstance(self.order, list) else []):
            if sorted(order) != sorted(names):
                raise InputError(f"must name each of {', '.join(names)} once", f"order.{index}")
        blocks = dict(zip(names, self.blocks, strict=True))
        for index, condition in enumerate(self.conditions):
            for name, variation in condition.blocks.items():
                field_path = f"conditions.{index}.blocks.{name}"
                if name not in blocks:
                    raise InputError(f"no such block; there are {', '.join(names)}", field_path)
                for key, value in variation:
                    if value is not None and key not in type(blocks[name]).model_fields:
                        message = f"a block of kind {blocks[name].kind} has no {key}"
                        raise InputError(message, f"{field_path}.{key}")
                if variation.selection == "discriminate" and not getattr(
                    blocks[name], "rivals", []
                ):
                    raise InputError("needs rivals in the block", f"{field_path}.selection")
        if self.bonus:
            self._check_bonus(self.bonus)
        return self

    def _check_bonus(self, bonus: Bonus) -> None:
        if not self.choice_blocks:
            raise InputError("needs a decision or alignment block to pay from", "bonus")
        min_trials = min(block.min_trial_count for block in self.choice_blocks)
        if bonus.trials > min_trials:
            raise InputError(f"must not exceed a phase's trials ({min_trials})", "bonus.trials")


def get_reward_range(blocks: Sequence[AnyBlock]) -> tuple[float, float]:
    """The minimum and maximum reward in `blocks`, or zeros if they have no offers."""
    offer_sets = [block.compiled.offers for block in blocks if isinstance(block, ChoiceBlock)]
    return (
        min((float(offers.reward_low.min()) for offers in offer_sets), default=0),
        max((float(offers.reward_high.max()) for offers in offer_sets), default=0),
    )


def _check_distinct(names: list[str], key: str) -> None:
    """Ignores case and leading zeros, since a fit reports such differences as typing errors."""
    normalized = [name.lower().lstrip("0") for name in names]
    for index, name in enumerate(names):
        if normalized[index] in normalized[:index]:
            raise InputError(f"two are called {name!r}; names must be unique", key)
