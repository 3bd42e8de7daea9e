"""A custom utility, written as a formula such as `R / (1 + alpha * C) ^ s`.

The text is parsed into a tree of NumPy operations and is never executed as Python. The grammar is
numbers, names, + - * / ^, parentheses and `FUNCTIONS`, and is case-insensitive. R and C are the
reward and the cost. Any other name is a positive parameter, estimated on the log scale.
"""

import ast
import re
import warnings
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tradeoff.models.arrays import Floats
from tradeoff.models.errors import InputError

MAX_CHARACTERS = 200
MAX_OPERATIONS = 40
FUNCTIONS: dict[str, np.ufunc] = {
    "exp": np.exp,
    "log": np.log,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sign": np.sign,
    "tanh": np.tanh,
}

_OPERATORS: dict[type, np.ufunc] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
    ast.USub: np.negative,
    ast.UAdd: np.positive,
}
_GRAMMAR_HINT = f"use numbers, R, C, parameters, + - * / ^, brackets and {', '.join(FUNCTIONS)}"
_MAX_MAGNITUDE = 1e30  # a difference of two utilities stays finite in float32

# A number, a name, or an operation and its operands.
_Term = float | str | tuple[Any, ...]


@dataclass(frozen=True)
class Formula:
    """A callable with the signature of `Utility.value`. `names` are its parameters, alpha first."""

    term: _Term
    names: tuple[str, ...]

    @classmethod
    def parse(cls, text: str) -> Self:
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"a formula may have {MAX_CHARACTERS} characters, and this has {len(text)}",
                "utility",
            )
        if invalid := re.search(r"[^A-Za-z0-9_.+\-*/^() ]", text):
            raise InputError(f"a formula cannot contain {invalid[0]!r}; {_GRAMMAR_HINT}", "utility")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text.strip().lower().replace("^", "**"), mode="eval").body
        except SyntaxError, MemoryError, RecursionError:
            raise InputError(
                "the formula cannot be parsed; check its brackets, and write every product with *",
                "utility",
            ) from None
        operations = (ast.BinOp, ast.UnaryOp, ast.Call)
        if (count := sum(isinstance(node, operations) for node in ast.walk(tree))) > MAX_OPERATIONS:
            raise InputError(
                f"a formula may have {MAX_OPERATIONS} operations, and this has {count}", "utility"
            )
        term = _parse_term(tree)
        used_names = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} - set(
            FUNCTIONS
        )
        extra_names = sorted(used_names - {"r", "c", "alpha"})
        if not used_names >= {"r", "c", "alpha"}:
            raise InputError(
                "a formula must use R, C and alpha, where aversion to the cost rises with alpha",
                "utility",
            )
        if len(extra_names) > 1:
            raise InputError(
                f"a formula may have one parameter besides alpha, not {', '.join(extra_names)}",
                "utility",
            )
        if "beta" in extra_names:
            raise InputError(
                "the name beta is reserved for the choice rule; rename the parameter", "utility"
            )
        return cls(term, ("alpha", *extra_names))

    def __call__(self, reward: Floats, cost: Floats, *log_parameters: Floats) -> Floats:
        """Evaluate the formula, clipped to finite values: it may overflow in a prior's tails."""
        value = self.evaluate_unclipped(reward, cost, *log_parameters)
        if not np.abs(value).max(initial=0) < _MAX_MAGNITUDE:
            return np.asarray(np.nan_to_num(value).clip(-_MAX_MAGNITUDE, _MAX_MAGNITUDE))
        return value

    def evaluate_unclipped(self, reward: Floats, cost: Floats, *log_parameters: Floats) -> Floats:
        with np.errstate(all="ignore"):
            values = dict(zip(self.names, map(np.exp, log_parameters), strict=True))
            return np.asarray(_evaluate_term(self.term, {"r": reward, "c": cost, **values}))


def _parse_term(node: ast.expr) -> _Term:
    match node:
        case ast.Constant(value=int() | float() as number):
            return _require_finite(float(number), node)
        case ast.Name(id=name) if name not in FUNCTIONS and re.fullmatch(r"[a-z]\w{0,19}", name):
            return name
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            operation, operands = _OPERATORS[type(op)], [_parse_term(left), _parse_term(right)]
        case ast.UnaryOp(op=op, operand=operand) if type(op) in _OPERATORS:
            operation, operands = _OPERATORS[type(op)], [_parse_term(operand)]
        case ast.Call(func=ast.Name(id=name), args=[operand], keywords=[]) if name in FUNCTIONS:
            operation, operands = FUNCTIONS[name], [_parse_term(operand)]
        case _:
            raise InputError(
                f"a formula cannot contain `{ast.unparse(node)}`; {_GRAMMAR_HINT}", "utility"
            )
    if all(isinstance(operand, float) for operand in operands):
        # A Python float, unlike a NumPy scalar, does not promote float32 arrays.
        with np.errstate(all="ignore"):
            return _require_finite(float(operation(*operands)), node)
    match (operation, *operands):  # exp(x) - 1 cancels for small x
        case (np.subtract, (np.exp, power), 1.0):
            return (np.expm1, power)
        case (np.subtract, 1.0, (np.exp, power)):
            return (np.negative, (np.expm1, power))
    return (operation, *operands)


def _require_finite(number: float, node: ast.expr) -> float:
    if not abs(number) < _MAX_MAGNITUDE:
        raise InputError(
            f"`{ast.unparse(node)}` is not a number below {_MAX_MAGNITUDE:g}", "utility"
        )
    return number


def _evaluate_term(term: _Term, values: dict[str, Floats]) -> Any:
    if isinstance(term, tuple):
        return term[0](*(_evaluate_term(operand, values) for operand in term[1:]))
    return values[term] if isinstance(term, str) else term
