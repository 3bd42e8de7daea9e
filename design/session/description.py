"""A text summary of a study, and warnings about valid but suspicious settings."""

from tradeoff.design.session.bonus import describe_bonus_terms
from tradeoff.design.session.plan import CompiledStudy
from tradeoff.design.study.blocks import AlignmentBlock, ChoiceBlock
from tradeoff.design.study.currencies import PROLIFIC_CURRENCIES
from tradeoff.design.study.study import Study, get_reward_range


def describe_study(study: Study) -> list[str]:
    compiled_study = CompiledStudy(study)
    lines = [f"{study.slug}: up to {compiled_study.max_trial_count} trials a participant"]
    if len(compiled_study.cells) > 1:
        lines[0] += f", in one of {len(compiled_study.cells)} cells"
    for block in study.blocks:
        line = f"{block.label}: {block.kind}, {block.trial_count} trials a phase"
        if isinstance(block, ChoiceBlock):
            prior, (lower, upper) = block.compiled.model.prior, block.compiled.measurable_range
            moments = zip(block.compiled.parameters, prior.mean, prior.sd, strict=True)
            line += (
                f", {block.selection} among {len(block.compiled.offers):,} offers, "
                f"{block.compiled.utility.name} utility; the offers measure log_alpha from "
                f"{lower:.2f} to {upper:.2f}; prior "
                + ", ".join(f"{name} {mean:.2f} (SD {sd:.2f})" for name, mean, sd in moments)
            )
        lines.append(line)
    return [*lines, f"bonus: {describe_bonus_terms(study)}"] if study.bonus else lines


def list_study_warnings(study: Study) -> list[str]:
    messages = []
    if study.bonus and study.bonus.exceeds_cap(max_reward := get_reward_range(study.blocks)[1]):
        messages.append(f"bonus: {study.bonus.describe_capping(max_reward)}")
    is_prolific_currency = study.payout_currency in PROLIFIC_CURRENCIES
    if study.bonus and study.recruitment.codes.finished and not is_prolific_currency:
        messages.append(
            f"bonus: it is paid in {study.payout_currency}, and Prolific pays only GBP or USD; if "
            "you recruit there, set bonus.currency, with the rate and cap in that currency"
        )
    for block in study.choice_blocks:
        lower, upper = block.compiled.measurable_range
        if not lower <= block.compiled.model.prior.mean[0] <= upper:
            messages.append(
                f"{block.label}: the prior's log_alpha lies outside what the offers can measure "
                f"({lower:.2f} to {upper:.2f}); check the units of the costs"
            )
        if (
            isinstance(block, AlignmentBlock)
            and len(block.compiled.offers) < 4 * block.prediction_count
        ):
            messages.append(
                f"{block.label}: with under {4 * block.prediction_count} offers, a Prediction "
                "phase may have to show some twice"
            )
    return messages
