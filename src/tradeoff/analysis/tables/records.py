"""Parse JSON: a list of trials, several concatenated lists, or JSON Lines."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl

from tradeoff.analysis.tables.limits import check_shape
from tradeoff.analysis.tables.sheet import Sheet, convert_frame
from tradeoff.models.errors import InputError

JSON_START = re.compile(r'\s*(\[\s*)*(\{\s*["}]|(?<=\[)\])')

_VALUE_SEPARATOR = re.compile(r"[\s,\ufeff]*")
_TRIAL_LIST_KEYS = ("trials", "data", "results")
# Numbers stay text, so that an id keeps every digit.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str)


def read_records(text: str) -> Sheet:
    records: list[dict[str, Any]] = []
    starts = []
    # A bare object, such as one with an id, belongs to the next list if the file starts with one.
    objects_lead = follows_object = False
    try:
        for value in _decode_values(text):
            is_object = isinstance(value, dict) and not _find_trial_list(value)
            objects_lead |= is_object and not records
            for result in [[value]] if is_object else _split_results(value):
                is_start = not follows_object if objects_lead else not is_object
                if is_start and records:
                    starts.append(len(records) + 1)
                records += result
                follows_object = is_object
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"this is not valid JSON: {error}") from None
    for record in records:
        if dict in map(type, record.values()):
            record |= _flatten_objects(record)
    keys = dict.fromkeys(key for record in records for key in record)
    check_shape(len(records), len(keys))
    columns = {
        key: [None if (value := r.get(key)) is None else str(value) for r in records]
        for key in keys
    }
    sheet = convert_frame(pl.DataFrame(columns, dict.fromkeys(keys, pl.String)))
    return replace(sheet, part_starts=starts)


def _flatten_objects(record: dict[str, Any]) -> dict[str, Any]:
    """Return the members of nested objects, such as `timeline_variables`, by dotted key."""
    objects = ((key, value) for key, value in record.items() if isinstance(value, dict))
    return {f"{key}.{name}": member for key, value in objects for name, member in value.items()}


def _decode_values(text: str) -> Iterator[Any]:
    index = 0
    while (separator := _VALUE_SEPARATOR.match(text, index)) and separator.end() < len(text):
        value, index = _DECODER.raw_decode(text, separator.end())
        yield value


def _find_trial_list(record: dict[str, Any]) -> str | None:
    """Return the key of the trial list in a result such as `{"subject": "a", "trials": [...]}`."""
    for key in _TRIAL_LIST_KEYS:
        if isinstance(value := record.get(key), list) and value and isinstance(value[0], dict):
            return None if "trial_type" in record else key
    return None


def _split_results(value: Any) -> Iterator[list[dict[str, Any]]]:
    """Yield each list of trials in `value`, with the enclosing result's fields added to each."""
    if isinstance(value, dict) and (key := _find_trial_list(value)):
        shared = {name: member for name, member in value.items() if name != key}
        for result in _split_results(value[key]):
            check_shape(len(result), len(shared))
            yield [shared | record for record in result]
    elif not isinstance(value, list):
        raise InputError("the JSON must be a list of trials, each an object")
    elif all(isinstance(item, dict) and not _find_trial_list(item) for item in value):
        if value:
            yield value
    else:
        for item in value:
            yield from _split_results(item)
