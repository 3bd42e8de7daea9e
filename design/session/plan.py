"""Building one participant's list of phases from a study, a cell and a seed."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache

from tradeoff.design.phases.base import Phase, PhaseContext, Posteriors
from tradeoff.design.phases.decision import DecisionPhase
from tradeoff.design.phases.items import AcceptancePhase, RatingPhase
from tradeoff.design.phases.prediction import PredictionPhase
from tradeoff.design.seeded_random import SeededRandom
from tradeoff.design.session.counterbalance import Cell, list_cells
from tradeoff.design.study.blocks import AlignmentBlock
from tradeoff.design.study.items import ItemsBlock
from tradeoff.design.study.study import AnyBlock, Condition, Study
from tradeoff.design.trial import History, Trial
from tradeoff.models.choice.priors import PopulationPrior

PopulationPriors = dict[str, PopulationPrior]


@dataclass(frozen=True, eq=False)
class SessionPlan:
    """`populations` are the priors under which this session's offers are selected, by block."""

    random: SeededRandom
    phases: list[Phase[AnyBlock]]
    populations: PopulationPriors

    @property
    def length(self) -> int:
        """The maximum number of trials in the session."""
        return sum(phase.length for phase in self.phases)

    def build_context(
        self, phase: int, history: History, baseline: History, posteriors: Posteriors
    ) -> PhaseContext:
        block = self.phases[phase].block.label
        random = self.random.with_scope(block)
        return PhaseContext(random, history, baseline, posteriors, self.populations.get(block))

    def locate_trial(self, trial: Trial) -> tuple[Phase[AnyBlock], int]:
        """The trial's phase, and the number of planned trials that precede the trial."""
        preceding_count = 0
        for phase in self.phases:
            if phase.name == trial.phase and phase.block.label == trial.block:
                return phase, preceding_count + trial.position
            preceding_count += phase.length
        raise LookupError(f"{trial.block}/{trial.phase} is not in this plan")


@dataclass(frozen=True, eq=False)
class CompiledStudy:
    """A study with its phases, which are built once and shared by all sessions."""

    study: Study

    @cached_property
    def cells(self) -> list[Cell]:
        return list_cells(self.study)

    @property
    def max_trial_count(self) -> int:
        """The maximum session length over all cells."""
        return max(self.build_plan(cell, 0).length for cell in self.cells)

    def build_plan(
        self, cell: Cell, seed: int, learned_populations: PopulationPriors | None = None
    ) -> SessionPlan:
        random = SeededRandom(seed)
        phases: list[Phase[AnyBlock]] = []
        for name in cell.order.split():
            block_phases = self._phases_by_condition[cell.condition][name]
            phases += block_phases
            is_items_block = isinstance(block_phases[0], RatingPhase)
            if is_items_block and random.draw_uniform(f"{name}/recipients") < 0.5:
                phases[-2], phases[-1] = phases[-1], phases[-2]  # dissimilar before similar
        if self.study.bonus:
            candidates = [
                (index, phase)
                for index, phase in enumerate(phases)
                if isinstance(phase, DecisionPhase)
            ]
            paid_index, paid_phase = candidates[random.draw_integer("paid", len(candidates))]
            phases[paid_index] = replace(paid_phase, has_paid_trial=True)
        return SessionPlan(random, phases, self._declared_populations | (learned_populations or {}))

    @cached_property
    def _declared_populations(self) -> PopulationPriors:
        return {
            block.label: block.compiled.population
            for block in self.study.choice_blocks
            if block.compiled.population
        }

    @cached_property
    def _phases_by_condition(self) -> dict[str, dict[str, list[Phase[AnyBlock]]]]:
        conditions = {condition.name: condition for condition in self.study.conditions}
        return {
            name: {
                block.label: self._build_phases(_apply_condition(block, conditions.get(name)))
                for block in self.study.blocks
            }
            for name in conditions or [""]
        }

    def _build_phases(self, block: AnyBlock) -> list[Phase[AnyBlock]]:
        if isinstance(block, ItemsBlock):
            recipients = ("self", "similar", "dissimilar")
            return [
                RatingPhase(block, "rating"),
                *(AcceptancePhase(block, recipient) for recipient in recipients),
            ]
        payable_count = self.study.bonus.trials if self.study.bonus else 0
        phases: list[Phase[AnyBlock]] = [
            DecisionPhase(block, "decision1", payable_count=payable_count)
        ]
        if isinstance(block, AlignmentBlock):
            repeats_baseline = block.later_offers == "repeated"
            for number, other in enumerate(block.other, start=1):
                phases.append(PredictionPhase(block, f"prediction{number}", other))
                phases.append(
                    DecisionPhase(block, f"decision{number + 1}", repeats_baseline, payable_count)
                )
        return phases


@lru_cache(maxsize=8)
def compile_study_json(study_json: str) -> CompiledStudy:
    """Compile from `Study.to_resolved_json`, as a server does, so that both run the same study."""
    return CompiledStudy(Study.from_stored(study_json))


def _apply_condition(block: AnyBlock, condition: Condition | None) -> AnyBlock:
    """A copy of `block` with the condition's overrides."""
    variation = condition.blocks.get(block.label) if condition else None
    return block.model_copy(
        update={key: value for key, value in variation or () if value is not None}
    )
