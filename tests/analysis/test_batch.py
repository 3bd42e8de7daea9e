import multiprocessing
import os

import pytest

from tradeoff.analysis.execution.batch import Batch, Failure


def draw_random_value(task, rng):
    return 1 / task, rng.random(), os.getpid()


TASKS = {("p", str(i)): i for i in range(12)}


def test_results_do_not_depend_on_processes_or_order():
    serial = Batch(seed=3).map("Fitting", draw_random_value, TASKS)
    parallel = Batch(seed=3, processes=2, spawn_threshold_seconds=0).map(
        "Fitting", draw_random_value, dict(reversed(TASKS.items()))
    )
    assert "ZeroDivisionError" in parallel.pop(("p", "0")).message
    assert isinstance(serial.pop(("p", "0")), Failure)
    assert {key: value[:2] for key, value in serial.items()} == {
        key: value[:2] for key, value in parallel.items()
    }
    assert {pid for *_, pid in parallel.values()} > {os.getpid()}


def test_randomness_depends_on_the_seed_label_and_not_on_the_caption():
    def get_draw(caption, seed_label):
        return Batch().map(caption, draw_random_value, {"a": 1}, seed_label=seed_label)["a"][1]

    assert get_draw("Fitting", "x") == get_draw("Reworded", "x") != get_draw("Fitting", "y")


def test_each_task_and_seed_gets_a_distinct_random_stream():
    draws = [Batch(seed).map("Fitting", draw_random_value, {"a": 1, "b": 1}) for seed in (0, 1)]
    assert len({value[1] for outcomes in draws for value in outcomes.values()}) == 4


@pytest.mark.parametrize("processes", [1, 2])
def test_raising_in_the_progress_callback_cancels_and_leaves_no_process(processes):
    updates, initial_children = [], set(multiprocessing.active_children())

    def record_progress(stage, completed_count, total_count):
        updates.append((stage, completed_count, total_count))
        if completed_count == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Batch(0, processes, record_progress, spawn_threshold_seconds=0).map(
            "Fitting", draw_random_value, TASKS
        )
    assert updates == [("Fitting", completed_count, 12) for completed_count in range(5)]
    assert set(multiprocessing.active_children()) <= initial_children
