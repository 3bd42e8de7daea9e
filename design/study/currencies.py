"""Currency codes, and amounts of money. An amount is an integer count of thousandths."""

from decimal import Decimal
from typing import Annotated

from babel.numbers import get_currency_precision, is_currency
from pydantic import StringConstraints

from tradeoff.models.errors import InputError

PROLIFIC_CURRENCIES = ("GBP", "USD")

CurrencyCode = Annotated[str, StringConstraints(pattern=r"^[A-Za-z]{3}$", to_upper=True)]


def check_currency(code: str, field: str) -> None:
    if not is_currency(code):
        raise InputError(f"{code!r} is not an ISO 4217 currency code, such as GBP or USD", field)


def get_decimal_count(currency: str) -> int:
    """0 for JPY, 2 for GBP and 3 for KWD. Only units of account have more."""
    return min(get_currency_precision(currency), 3)


def format_amount(thousandths: int, currency: str, group_separator: str = "") -> str:
    """Format an amount with the currency's number of decimals, and without its code."""
    return f"{Decimal(thousandths) / 1000:{group_separator}.{get_decimal_count(currency)}f}"
