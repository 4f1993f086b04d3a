"""From a formula to its terms, and from a factor to its values. formulaic parses; nothing is run as Python."""

import ast
import operator
import re
from collections.abc import Callable
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from tlsdl.errors import InputError, listing
from tlsdl.inputs import tables

Term = tuple[str, ...]  # The factors that it multiplies.

_FUNCTIONS: dict[str, Callable[[pd.Series], pd.Series]] = {
    "I": lambda values: values,
    "log": np.log,
    "sqrt": np.sqrt,
    "center": lambda values: values - values.mean(),
    "scale": lambda values: (values - values.mean()) / values.std(),
}
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
}


def parse_formula(formula: str) -> list[Term]:
    """The terms, without the intercept. Every interaction must come with its parts."""
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    try:
        parsed: Any = Formula(formula.strip().removeprefix("~"))
        terms = [tuple(factor.expr for factor in term.factors) for term in parsed if "~" not in formula.strip()[1:]]
    except (FormulaicError, SyntaxError, AttributeError) as error:
        raise InputError(f"The formula {formula!r} cannot be read: {str(error).splitlines()[0]}") from error
    if ("1",) not in terms:
        raise InputError(f"The formula {formula!r} must keep its intercept and have no left side, as in group * age.")
    terms.remove(("1",))
    for term in terms:
        if not {frozenset(part) for part in crossed(term)} <= set(map(frozenset, terms)):
            raise InputError(f"The formula has {':'.join(term)} without its parts. Write {' * '.join(term)}.")
    return terms


def crossed(factors: Term) -> list[Term]:
    """The terms of a * b."""
    return [part for size in range(1, len(factors) + 1) for part in combinations(factors, size)]


def column_of(factor: str) -> str:
    """The name in C(name), and otherwise the factor itself."""
    found = re.fullmatch(r"C\(\s*`?(.*?)`?\s*\)", factor)
    return found[1] if found else factor


def evaluate(factor: str, table: pd.DataFrame) -> pd.Series:
    """A column, C(column) as text, or arithmetic on columns of numbers."""
    if factor in table or not re.search(r"[(*/+]", factor):
        return tables.column(table, factor)
    if re.fullmatch(r"C\(\s*(\w+|`[^`]+`)\s*\)", factor):
        return tables.categories(table, tables.require_column(table, column_of(factor)))
    quoted = {f"_quoted{place}": name for place, name in enumerate(re.findall("`([^`]*)`", factor))}
    aliases = iter(quoted)

    def value(node: ast.expr) -> Any:
        match node:
            case ast.Name(name):
                label = tables.require_column(table, quoted.get(name, name))
                return pd.Series(tables.numbers(table, label, missing=True), table.index)
            case ast.Constant(int() | float() as number):
                return np.float64(number)
            case ast.BinOp(left, sign, right) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value(left), value(right))
            case ast.UnaryOp(sign, operand) if type(sign) in _OPERATORS:
                return _OPERATORS[type(sign)](value(operand))
            case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("np"), name), [argument], []) if name in _FUNCTIONS:
                return _FUNCTIONS[name](value(argument))
        raise InputError(
            f"{factor} is not allowed in a formula, which may hold columns, arithmetic, and C, {listing(_FUNCTIONS)} "
            "of one argument."
        )

    try:
        with np.errstate(all="raise"):
            values = value(ast.parse(re.sub("`[^`]*`", lambda _: next(aliases), factor), mode="eval").body)
    except (SyntaxError, FloatingPointError) as error:
        raise InputError(f"{factor} cannot be worked out for these people ({error}).") from error
    if np.isinf(values).any():
        raise InputError(f"{factor} is infinite for some people.")
    return pd.Series(values, table.index)
