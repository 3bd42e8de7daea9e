"""Adaptive experiments on choices between rewards and costs, with model fitting.

The public names load on first use, so importing a subpackage loads none of the others.
"""

lazy from tradeoff.analysis.fitting import fit
lazy from tradeoff.analysis.simulation.run import simulate
lazy from tradeoff.experiment import Experiment
lazy from tradeoff.models.errors import InputError, StateError
lazy from tradeoff.study_file import load_study

__all__ = ["Experiment", "InputError", "StateError", "__version__", "fit", "load_study", "simulate"]
__version__ = "0.1.0"
