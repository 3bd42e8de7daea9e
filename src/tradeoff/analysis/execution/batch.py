"""Map a function over tasks, with results that do not depend on the number of processes."""

import hashlib
import json
import multiprocessing
import time
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from tradeoff.analysis.execution.process_lifetime import exit_with_parent
from tradeoff.models.errors import TradeoffError

ProgressCallback = Callable[[str, int, int], None]
"""Callback `(stage, completed_count, total_count)`. An exception from it cancels the job."""


_WARM_UP_SECONDS = 0.3
_CHUNK_SECONDS = 0.2


@dataclass(frozen=True)
class Failure:
    """The outcome of a task that raised an exception."""

    message: str


def build_status_columns(flags: Sequence[str] | Failure) -> dict[str, str]:
    """Return a row's `status` (ok, flagged or failed) and `flags`. A failed fit has no estimate."""
    if isinstance(flags, Failure):
        return {"status": "failed", "flags": flags.message}
    return {"status": "flagged" if flags else "ok", "flags": "; ".join(flags)}


def ignore_progress(stage: str, completed_count: int, total_count: int) -> None:
    """Ignore a progress update. This is the default callback."""


@dataclass(frozen=True)
class Batch:
    """Subprocesses start only if the estimated remaining time exceeds `spawn_threshold_seconds`."""

    seed: int = 0
    processes: int = 1
    progress: ProgressCallback = ignore_progress
    spawn_threshold_seconds: float = 4.0

    def map[Key: Hashable, Task, Value](
        self,
        stage: str,
        function: Callable[[Task, np.random.Generator], Value],
        tasks: Mapping[Key, Task],
        *,
        seed_label: str = "",
    ) -> dict[Key, Value | Failure]:
        """Return `function(task, rng)` for each task, or a Failure if it raises.

        `stage` is the progress caption. Each `rng` is seeded from `seed`, `seed_label` and the
        task's key, so changing an existing `seed_label` changes published results.
        """
        seeded_tasks = [
            (json.dumps([self.seed, seed_label, key], default=str), task)
            for key, task in tasks.items()
        ]
        outcomes: dict[int, Value | Failure] = {}
        self.progress(stage, 0, len(seeded_tasks))
        with (
            threadpool_limits(1),
            closing(self._iterate_outcomes(function, seeded_tasks)) as indexed_outcomes,
        ):
            for index, outcome in indexed_outcomes:
                outcomes[index] = outcome
                self.progress(stage, len(outcomes), len(seeded_tasks))
        return {key: outcomes[index] for index, key in enumerate(tasks)}

    def _iterate_outcomes[Task, Value](
        self,
        function: Callable[[Task, np.random.Generator], Value],
        seeded_tasks: Sequence[tuple[str, Task]],
    ) -> Generator[tuple[int, Value | Failure]]:
        start_time = 0.0
        for index, item in enumerate(seeded_tasks):
            yield index, _run_tasks(function, [item])[0]
            if index == 0:
                # Exclude the first task from the timing: it may compile and cache code.
                start_time = time.perf_counter()
                continue
            elapsed_seconds = time.perf_counter() - start_time
            remaining_count = len(seeded_tasks) - index - 1
            is_warmed_up = elapsed_seconds > min(_WARM_UP_SECONDS, self.spawn_threshold_seconds)
            should_spawn = (
                is_warmed_up
                and elapsed_seconds / index * remaining_count > self.spawn_threshold_seconds
            )
            if should_spawn and min(self.processes, remaining_count) > 1:
                chunk_size = max(
                    1,
                    min(
                        int(_CHUNK_SECONDS * index / elapsed_seconds),
                        remaining_count // self.processes,
                    ),
                )
                yield from _run_in_processes(
                    function, seeded_tasks, index + 1, chunk_size, self.processes
                )
                return


def _run_in_processes[Task, Value](
    function: Callable[[Task, np.random.Generator], Value],
    seeded_tasks: Sequence[tuple[str, Task]],
    start_index: int,
    chunk_size: int,
    processes: int,
) -> Iterator[tuple[int, Value | Failure]]:
    chunk_starts = range(start_index, len(seeded_tasks), chunk_size)
    context = multiprocessing.get_context("spawn")
    pool = ProcessPoolExecutor(min(processes, len(chunk_starts)), context, exit_with_parent)
    try:
        futures = {
            pool.submit(
                _run_tasks_single_threaded, function, seeded_tasks[start : start + chunk_size]
            ): start
            for start in chunk_starts
        }
        for future in as_completed(futures):
            yield from enumerate(future.result(), futures[future])
    finally:
        pool.shutdown(cancel_futures=True)


def _run_tasks_single_threaded[Task, Value](
    function: Callable[[Task, np.random.Generator], Value], seeded_tasks: Sequence[tuple[str, Task]]
) -> list[Value | Failure]:
    with threadpool_limits(1):
        return _run_tasks(function, seeded_tasks)


def _run_tasks[Task, Value](
    function: Callable[[Task, np.random.Generator], Value], seeded_tasks: Sequence[tuple[str, Task]]
) -> list[Value | Failure]:
    outcomes: list[Value | Failure] = []
    for seed_text, task in seeded_tasks:
        seed = int.from_bytes(hashlib.sha256(seed_text.encode()).digest()[:16])
        try:
            outcomes.append(function(task, np.random.default_rng(seed)))
        except TradeoffError as error:
            outcomes.append(Failure(str(error)))
        except Exception as error:
            outcomes.append(Failure(f"the fit broke down ({type(error).__name__}: {error})"))
    return outcomes
