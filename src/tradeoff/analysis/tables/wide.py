"""Join a wide questionnaire, with a row for each participant, to its list of offers."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from tradeoff.analysis.tables.cells import (
    clean_cells,
    format_values,
    has_value,
    list_distinct,
    normalize_code,
)
from tradeoff.analysis.tables.limits import MAX_COLUMNS, check_shape
from tradeoff.analysis.tables.mapping import (
    PARTICIPANT_HEADER,
    POSSIBLE_ID_HEADER,
    get_column_index,
)
from tradeoff.analysis.tables.schema import normalize_header
from tradeoff.analysis.tables.sheet import ROW, Sheet
from tradeoff.models.errors import InputError

_RESPONDENT_HEADERS = ("responseid", "recordid", "id")
_MIN_ITEM_COUNT = 5
_PREVIEW_MARKS = {"status": "Survey Preview", "distributionchannel": "preview"}  # in Qualtrics
# An amount with a thousands separator does not match, since its decimal mark is not known.
_NUMBER = r"(?<![\d.,])(\d+(?:[.,]\d\d?)?)(?![.,]?\d)"
_AMOUNT = re.compile(rf"[$€£¥] ?{_NUMBER}|{_NUMBER} ?[$€£¥]")


def find_offer_list(sheets: Sequence[Sheet]) -> tuple[Sheet, int] | None:
    """Return the sheet with a column of another sheet's headers, and that column's index."""
    # A codebook also lists headers, but of a table that has offer or answer columns itself.
    wide = [s for s in sheets if not {"choice", "rewardhigh"}.intersection(s.keys)]
    keys = {key for sheet in wide for key in sheet.keys if key}
    for sheet in sheets:
        if 1 < len(sheet.cells) <= MAX_COLUMNS and "choice" not in sheet.keys:
            for index, first in enumerate(sheet.cells.row(0)[1:]):
                if normalize_header(first or "") in keys and _lists_items(sheet, index, wide):
                    return sheet, index
    return None


def _lists_items(sheet: Sheet, index: int, sheets: Sequence[Sheet]) -> bool:
    cells = sheet.cells[str(index)]
    items = list_distinct(cells)
    if len(items) < max(2, 0.8 * cells.count()) or has_items(sheet, items):
        return False
    amounts = sheet.cells.drop(ROW).select(pl.all().str.contains(r"^\W*\d").mean() > 0.8)
    return sum(filter(None, amounts.row(0))) > 1 and any(has_items(s, items) for s in sheets)


def has_items(sheet: Sheet, items: Sequence[str]) -> bool:
    """Return whether at least half of `items` are headers of `sheet`."""
    if len(sheet.keys) < len(items) / 2:
        return False
    return len(set(sheet.keys).intersection(map(normalize_header, items))) >= len(items) / 2


def check_not_wide(sheet: Sheet) -> None:
    """Refuse a sheet without offers that has a column for each item, since no mapping can fit
    it."""
    stems = [re.sub(r"\d+", "0", key) for key in sheet.keys]
    for stem, count in Counter(stem for stem in stems if "0" in stem).most_common(1):
        if count >= _MIN_ITEM_COUNT:
            items = [
                h
                for h, header_stem in zip(sheet.headers, stems, strict=True)
                if header_stem == stem
            ]
            raise InputError(
                f"{sheet.name} is a wide table, with a column for each item "
                f"({format_values(items, 3)}) and no offers. Add a second file that lists the "
                "offers, with the columns item, reward_low, cost_low, reward_high and cost_high, "
                "where item is each one's header",
                "files",
            )


def join_offers(sheet: Sheet, offers: Sheet, item_index: int) -> Sheet:
    """Return a row for each participant and item, with the columns of both and `choice`."""
    offer_rows = offers.cells.filter(has_value(offers.cells[str(item_index)]))
    items = clean_cells(offer_rows[str(item_index)]).to_list()
    indexes = [get_column_index(sheet, item, "files") for item in items]
    if len(set(indexes)) < len(indexes):
        raise InputError(f"{offers.name} lists an item twice; give each one row", "files")
    respondents, left_out = _select_respondents(sheet, list(map(str, indexes)))
    check_shape(len(respondents) * len(items), len(sheet.keys) - len(items) + len(offers.keys))
    row_indexes = pl.int_range(len(respondents) * len(items), eager=True)
    respondent, item = row_indexes // len(items), row_indexes % len(items)
    answers = pl.concat(
        _decode_item(respondents[str(index)], offers, offer_rows[row])
        for row, index in enumerate(indexes)
    )
    columns = [
        (header, respondents[str(index)].gather(respondent))
        for index, header in enumerate(sheet.headers)
        if index not in indexes and sheet.keys[index] not in (*offers.keys, "choice")
    ]
    if not any(PARTICIPANT_HEADER.fullmatch(key) or key == "subjidx" for key in sheet.keys):
        id_keys = (*_RESPONDENT_HEADERS, *filter(POSSIBLE_ID_HEADER.fullmatch, sheet.keys))
        id_columns = (str(sheet.keys.index(key)) for key in id_keys if key in sheet.keys)
        columns.append(
            ("participant", respondents[next(id_columns, ROW)].cast(pl.String).gather(respondent))
        )
    columns += [(h, offer_rows[str(i)].gather(item)) for i, h in enumerate(offers.headers)]
    if "trial" not in (*sheet.keys, *offers.keys):
        columns.append(("trial", _number_items(offer_rows.drop(ROW, str(item_index))).gather(item)))
    columns.append(("choice", answers.gather(item * len(respondents) + respondent)))
    cells = {ROW: respondents[ROW].gather(respondent)} | {
        str(i): c for i, (_, c) in enumerate(columns)
    }
    return replace(
        sheet,
        headers=tuple(header for header, _ in columns),
        cells=pl.DataFrame(cells),
        separator=offers.separator,
        left_out=Counter(sheet.left_out) + left_out,
    )


def _number_items(offers: pl.DataFrame) -> pl.Series:
    """Return trial numbers as text. If every offer is listed twice or more, as for two visits,
    equal offers share a number, so that `check_pooling` refuses them."""
    number = pl.first(ROW).over(offers.columns) if offers.is_duplicated().all() else pl.col(ROW)
    return offers.with_row_index(ROW, 1).select(number.cast(pl.String)).to_series()


def _select_respondents(sheet: Sheet, items: list[str]) -> tuple[pl.DataFrame, Counter[str]]:
    """Return the respondents' rows and the excluded row counts by reason. Excluded are rows with no
    answer, and Qualtrics's previews, question texts and import ids."""
    label_count = 0
    for number, row in enumerate(sheet.cells.drop(ROW).head(2).iter_rows(), 1):
        keys = [normalize_header(cell or "") for cell in row]
        repeats_header = any(
            key and key == sheet_key for key, sheet_key in zip(keys, sheet.keys, strict=True)
        )
        if repeats_header or any(key.startswith("importid") for key in keys):
            label_count = number
    rows = sheet.cells[label_count:]
    is_preview = pl.lit(False)
    for index, key in enumerate(sheet.keys):
        if key in _PREVIEW_MARKS:
            is_preview |= pl.col(str(index)).eq_missing(_PREVIEW_MARKS[key])
    responses = rows.filter(~is_preview)
    respondents = responses.filter(pl.any_horizontal(has_value(pl.col(items))))
    left_out = {
        "repeated header": label_count,
        "survey preview": len(rows) - len(responses),
        "no answers": len(responses) - len(respondents),
    }
    return respondents, Counter(left_out)


def _decode_item(answers: pl.Series, offers: Sheet, offer: pl.DataFrame) -> pl.Series:
    """Replace each answer by `low` or `high` if it is the item's `code_low` or `code_high`, or
    if it is a label such as `$54 today` whose only amount is one of the item's rewards."""
    fields = dict(zip(offers.keys, offer.drop(ROW).row(0), strict=True))
    codes, rewards = (
        {normalize_code(fields.get(prefix + option) or ""): option for option in ("low", "high")}
        for prefix in ("code", "reward")
    )
    meanings = {}
    for answer in filter(str.strip, list_distinct(answers)):
        amounts = [normalize_code("".join(groups)) for groups in _AMOUNT.findall(answer)]
        is_decisive = len(amounts) == 1 and len(rewards) == 2
        by_amount = rewards.get(amounts[0], answer) if is_decisive else answer
        meanings[answer] = codes.get(normalize_code(answer), by_amount)
    return answers.replace(meanings)
