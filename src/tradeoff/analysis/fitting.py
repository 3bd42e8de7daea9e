"""The entry point of every analysis, for the command line, the server and Python."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol, cast

from tradeoff.analysis.execution.batch import Batch, ProgressCallback, ignore_progress
from tradeoff.analysis.kind_settings import parse_settings
from tradeoff.analysis.results.result import AnalysisOutput, Result
from tradeoff.analysis.settings import FitSettings, Kind
from tradeoff.analysis.tables.files import Data
from tradeoff.analysis.tables.reading import Dataset, read_dataset
from tradeoff.analysis.tables.schema import Schema
from tradeoff.analysis.tables.session_status import add_status_role, warn_of_unfinished_sessions
from tradeoff.analysis.tables.unused import INPUT_INDEX, attach_unused
lazy from tradeoff.analysis.choice import run as choice_run
lazy from tradeoff.analysis.diffusion import run as diffusion_run
lazy from tradeoff.analysis.social.alignment import run as alignment_run
lazy from tradeoff.analysis.social.prediction import run as prediction_run


class Analysis(Protocol):
    """The interface of each analysis's `run` module."""

    def build_schema(self, settings: FitSettings, headers: Sequence[str]) -> Schema: ...

    def validate_dataset(self, data: Dataset, settings: FitSettings) -> None:
        """Raise any InputError that `analyse_dataset` would raise, without fitting."""

    def analyse_dataset(
        self, data: Dataset, settings: FitSettings, batch: Batch
    ) -> AnalysisOutput: ...


# Lambdas defer each lazy import until its kind is used.
_ANALYSES: dict[Kind, Callable[[], object]] = {
    "choice": lambda: choice_run,
    "prediction": lambda: prediction_run,
    "alignment": lambda: alignment_run,
    "diffusion": lambda: diffusion_run,
}


def get_analysis(settings: FitSettings) -> Analysis:
    return cast(Analysis, _ANALYSES[settings.kind]())


def fit(
    settings: FitSettings | str,
    data: Data,
    *,
    progress: ProgressCallback = ignore_progress,
    processes: int = 1,
    check: Callable[[Dataset], None] | None = None,
    **options: Any,
) -> Result:
    """Fit `data`: files, directories, uploads, or an in-memory table.

    `settings` is a settings object, or the name of an analysis with its settings as keywords:
    `fit("choice", "trials.csv", cost_type="delay")`. `check` is called with the parsed dataset
    before fitting. An exception from `progress` or `check` cancels the fit. With `processes > 1`, a
    script needs the `if __name__ == "__main__"` guard.
    """
    resolved_settings = _resolve_settings(settings, options)
    dataset = _read_data(resolved_settings, data, progress)
    if check:
        check(dataset)
    batch = Batch(resolved_settings.seed, processes, progress)
    indexed_dataset = replace(dataset, trials=dataset.trials.with_row_index(INPUT_INDEX))
    output = get_analysis(resolved_settings).analyse_dataset(
        indexed_dataset, resolved_settings, batch
    )
    output = replace(output, trials=attach_unused(output.trials, dataset.unused))
    return Result.from_output(output, resolved_settings, dataset)


def validate_fit(
    settings: FitSettings | str,
    data: Data,
    *,
    progress: ProgressCallback = ignore_progress,
    **options: Any,
) -> Dataset:
    """Read and validate `data`, raising the InputError that `fit` would, without fitting."""
    resolved_settings = _resolve_settings(settings, options)
    dataset = _read_data(resolved_settings, data, progress)
    get_analysis(resolved_settings).validate_dataset(dataset, resolved_settings)
    return dataset


def _resolve_settings(settings: FitSettings | str, options: dict[str, Any]) -> FitSettings:
    base_values = {"kind": settings} if isinstance(settings, str) else settings.model_dump()
    return parse_settings(base_values | options)


def _read_data(settings: FitSettings, data: Data, progress: ProgressCallback) -> Dataset:
    analysis = get_analysis(settings)
    dataset = read_dataset(
        data, settings, lambda *args: add_status_role(analysis.build_schema(*args)), progress
    )
    return warn_of_unfinished_sessions(dataset)
