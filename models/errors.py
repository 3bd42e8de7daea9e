"""The errors that tradeoff raises deliberately. Each message states the cause and the remedy."""


class TradeoffError(Exception):
    """The base class of every error whose message is written for a user."""

    field = ""

    def format_with_field(self) -> str:
        """Return the message, prefixed with `field` unless it already starts with it."""
        has_prefix = str(self).lstrip("'").startswith(self.field)
        return str(self) if has_prefix else f"{self.field}: {self}"


class InputError(TradeoffError, ValueError):
    """A user's input is invalid. `field` is its dotted path, or empty if it has none."""

    def __init__(self, message: str, field: str = "") -> None:
        super().__init__(message)
        self.field = field


class StateError(InputError):
    """A method was called in a state that does not allow it, such as `tell` before `ask`."""
