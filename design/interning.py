"""Interning of large values that several versions of a study share."""

import hashlib
from weakref import WeakValueDictionary

from tradeoff.models.arrays import Floats

_values: WeakValueDictionary[tuple[type, bytes], object] = WeakValueDictionary()


def hash_array(array: Floats) -> bytes:
    return hashlib.sha256(array.tobytes()).digest()


def intern_value[Value](value: Value, content: Floats) -> Value:
    """Return a live object of equal type and `content`, or else `value`. Do not mutate it."""
    interned = _values.setdefault((type(value), hash_array(content)), value)
    assert isinstance(interned, type(value))
    return interned
