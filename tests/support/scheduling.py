"""The markers of each test, and the order in which test files start.

Files are named by their path below tests/. `--durations=50` shows what belongs in the lists.
"""

from collections import Counter
from pathlib import Path

TESTS_DIRECTORY = Path(__file__).parents[1]
# The tests of every other directory start servers or commands, or open databases.
UNIT_DIRECTORIES = {"analysis", "api", "design", "models"}
INTEGRATION_FIXTURES = {
    "server",
    "any_server",
    "database_url",
    "postgresql",
    "server_on_postgresql",
    "browser",
}

# Unit test files in which most tests, or the fixtures that they share, take seconds.
SLOW_FILES = {
    "analysis/test_alignment.py",
    "analysis/test_diffusion.py",
    "analysis/test_prediction.py",
    "analysis/test_saving_property.py",
    "analysis/test_simulation.py",
    "api/test_package.py",
}
# By file, other unit tests that take more than about two seconds of CPU time, with fixtures.
SLOW_TESTS = {
    "analysis/test_cell_values.py": {
        "test_unused_columns_are_copied_to_the_result_rows",
    },
    "analysis/test_choice.py": {
        "test_a_three_parameter_model_is_fitted_pooled_and_compared",
    },
    "analysis/test_lab_files.py": {"test_a_diffusion_fit_gives_the_expected_estimates"},
    "analysis/test_headlines.py": {
        "test_each_bias_is_reported_with_its_models_exceedance",
        "test_fits_and_participants_are_counted_separately",
        "test_the_alignment_report_tabulates_the_best_model",
    },
    "analysis/test_sample_size.py": {
        "test_the_size_for_influence_lies_between_the_tabulated_ones",
    },
    "analysis/test_tables.py": {
        "test_escaped_ids_are_not_formulas_and_read_back_exactly",
        "test_a_corrupt_file_is_read_or_refused_but_never_crashes",
    },
    "design/test_custom_models.py": {
        "test_a_three_parameter_model_matches_brute_force",
        "test_any_text_is_rejected_or_gives_finite_values",
        "test_discriminating_offers_are_more_accurate_than_twice_as_many_random_ones",
    },
    "design/test_selection.py": {
        "test_intervals_cover_participants_drawn_from_the_prior",
        "test_selection_is_invariant_to_units",
        "test_the_selected_offers_gain_matches_brute_force",
    },
    "design/test_session_plan.py": {
        "test_a_participant_outside_the_measurable_range_gets_a_valid_phase",
        "test_given_the_offer_the_other_follows_the_softmax",
        "test_one_trial_is_paid_and_no_answer_can_change_its_offer",
        "test_the_other_chooses_low_half_the_time_and_is_recoverable_and_unpredictable",
    },
    "models/test_diffusion_fit.py": {
        "test_a_deadline_and_a_bias_are_modelled",
        "test_a_reported_likelihood_is_that_of_the_reported_parameters",
        "test_a_delayed_ramp_is_recovered_from_many_continuous_trials",
        "test_a_model_never_fits_worse_than_one_nested_in_it",
        "test_the_search_reaches_the_best_known_likelihoods",
    },
    "models/test_evidence.py": {
        "test_alignment_evidence_and_means_agree_with_monte_carlo_over_the_prior",
    },
    "models/test_hierarchy.py": {
        "test_neither_thinning_nor_the_participants_prior_changes_the_population",
        "test_participants_with_identical_answers_still_have_an_uncertain_mean",
        "test_random_answers_bound_the_mean_and_do_not_collapse_the_group",
        "test_a_true_null_is_rejected_at_the_nominal_rate",
        "test_short_sessions_give_the_population_and_better_estimates",
    },
    "models/test_posterior.py": {
        "test_sequential_and_batch_posteriors_agree_with_the_oracle",
        "test_the_live_posterior_stays_accurate_over_200_trials",
    },
}
# Files that take far longer than their test count suggests, longest first.
LONGEST_FILES = (
    "server/test_fits.py",
    "test_manual.py",
    "server/test_fits_workers.py",
    "server/test_durability.py",
    "dashboard/test_fit_pages.py",
    "analysis/test_alignment.py",
    "browser/test_task_ready.py",
    "server/test_operations.py",
    "dashboard/test_end_to_end.py",
    "contract/test_contract_python.py",
    "api/test_package.py",
)
# Rough costs, which only order the remaining files. A test's cost is the sum over its markers.
SECONDS_BY_MARKER = {"slow": 3, "browser": 2, "integration": 0.5, "quick": 0.05}


def get_relative_path(item):
    return item.path.relative_to(TESTS_DIRECTORY).as_posix()


def add_markers(item):
    path = get_relative_path(item)
    # `any_server` and `database_url` request the cluster at run time, according to their parameter.
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    database_kinds = {parameters.get(name) for name in ("any_server", "database_url")}
    fixture_names = set(item.fixturenames)
    if "postgresql" in database_kinds or fixture_names & {"postgresql", "server_on_postgresql"}:
        item.add_marker("postgresql")
    if "browser" in fixture_names:
        item.add_marker("browser")
    if path in SLOW_FILES or item.originalname in SLOW_TESTS.get(path, ()):
        item.add_marker("slow")
    if path.partition("/")[0] not in UNIT_DIRECTORIES or fixture_names & INTEGRATION_FIXTURES:
        item.add_marker("integration")
    elif not item.get_closest_marker("slow"):
        item.add_marker("quick")


def sort_longest_files_first(items):
    """Sort `items` in place. Each xdist worker takes the next whole file, so they end together."""
    seconds_by_path = Counter()
    for item in items:
        marker_costs = (SECONDS_BY_MARKER.get(marker.name, 0) for marker in item.iter_markers())
        seconds_by_path[get_relative_path(item)] += sum(marker_costs)
    paths = [*LONGEST_FILES, *(path for path, _ in seconds_by_path.most_common())]
    items.sort(key=lambda item: paths.index(get_relative_path(item)))
