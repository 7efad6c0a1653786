"""Work out a table's separator, header and columns from its first lines."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from tallygram.records.decoding import TextFile
from tallygram.records.fields import (
    Field,
    column_number,
    default_field,
    listed,
    matching,
    needs_field,
)
from tallygram.runtime.errors import OPTION, DataError, no_text
from tallygram.runtime.limits import shown

LOOK_AHEAD = 100  # Lines in which to find the header and the separator.
_BLANK = "\r\n\t ,;|"  # What an empty row is made of.
_NUMBER = re.compile(r"\s*[-+]?\d[\d.,:/ -]*")  # Or a date.
# In a table of one column, only such a word shows that the first row is a header and not a text.
_USUAL_HEADER = re.compile(
    r"((first|given|last|full)[ _]?)?names?|(text|word|sentence|title|line|content)s?"
    r"|姓名|名字|名称|文本|句子|词语|标题|内容",
    re.IGNORECASE,
)


class Layout(NamedTuple):
    """How a table is laid out."""

    separator: str
    header: list[str]
    """The header's cells; or, with no header, as many empty cells as most rows have."""
    skipped: int
    """Lines before the first record."""

    @property
    def last_name(self) -> str | None:
        """The last cell of the header, if a row that ends in it could be the header again."""
        return self.header[-1] if len(self.header) > 1 and self.skipped else None


def cell_reader(
    lines: Iterator[str], separator: str, form: str | None, *, strict: bool
) -> Iterator[list[str]]:
    """Return a reader of each row's cells."""
    quoting: Any = csv.QUOTE_NONE if form == "tabs" else csv.QUOTE_MINIMAL
    return csv.reader(
        lines, delimiter=separator, quoting=quoting, strict=strict, skipinitialspace=True
    )


def only_field(file: TextFile, top: list[str], form: str | None) -> str:
    """Return the field to read when none was chosen: `text`, or the header of the only column."""
    names = _likely_names(top, form)
    if not names:
        raise no_text(file.name, "read")
    if (field := default_field(names)) is None:
        raise needs_field(file.name, names)
    if not _USUAL_HEADER.fullmatch(field.strip()):
        raise DataError(
            f"{file.name} begins with {listed(names)}, which could be a header or a text; give the "
            f"column's name with {OPTION.field} or, if it has no header, give {OPTION.field(1)}"
        )
    return field


def find_layout(file: TextFile, top: list[str], form: str | None, field: str) -> Layout:
    """Find the first row that holds the field or, for a column number, the likeliest separator."""
    if column_number(field) is not None:
        best, width = _likeliest_separators(top, "\t" if form == "tsv" else _separators(form), form)
        if len(best) > 1:
            raise DataError(
                f"{file.name}: its columns could be separated by any of {listed(best)}; add a "
                f"header row and give {OPTION.field} a name"
            )
        return Layout(best[0], [""] * width, 0)
    starts = [index for index, line in enumerate(top) if line.strip(_BLANK)]
    headers = (_header_at(top, index, form, field) for index in starts)
    for start, header in zip(starts, headers, strict=False):
        if header is None:
            continue
        _require_title(file, top, start, header, form, field)
        # A title can be the field's name too. Then the header comes next, and has more in it.
        following = next(headers, None) if _filled(header.header) == 1 else None
        return following if following and any(following.header[1:]) else header
    raise DataError(
        f"{file.name} has no field {shown(field)} in its first {LOOK_AHEAD} lines, only "
        f"{listed(_likely_names(top, form))}; give {OPTION.field} one of those, or a column number"
    )


def _separators(form: str | None) -> str:
    """Return the separators to try, the most usual first."""
    return "\t" if form == "tabs" else "\t,;|" if form == "tsv" else ",\t;|"


def _likeliest_separators(
    top: list[str], separators: str, form: str | None
) -> tuple[list[str], int]:
    """Return the separators that give rows of the most even width, and that width.

    A tab wins a tie. If none of them gives two columns, the first is returned.
    """
    shapes = {separator: _usual_width(top, separator, form) for separator in separators}
    fits = {separator: share for separator, (share, width) in shapes.items() if width > 1}
    best = [separator for separator in fits if fits[separator] == max(fits.values())]
    best = ["\t"] if "\t" in best else best or [separators[0]]
    return best, shapes[best[0]][1]


def _likely_names(top: list[str], form: str | None) -> list[str]:
    """Guess the header, with no field to look for. A title is narrower, or fills only one cell."""
    (separator, *_), width = _likeliest_separators(top, _separators(form), form)
    rows = list(filter(_filled, cell_reader(iter(top), separator, form, strict=False)))
    if width > 1:
        rows = [row for row in rows if len(row) >= width and _filled(row[1:])] or rows
    return [cell for row in rows[:1] for cell in row if cell.strip()]


def _require_title(
    file: TextFile, top: list[str], start: int, layout: Layout, form: str | None, field: Field
) -> None:
    """Require that whatever stands above the header at line `start` is a title.

    If a line there looks like a row of the table, it is probably the real header, and the field's
    name only happens to occur in a record.
    """
    separators = layout.separator if len(layout.header) > 1 else ",\t;|"
    for index, line in enumerate(top[:start]):
        rows = (next(cell_reader(iter([line]), each, form, strict=False)) for each in separators)
        cells = max(rows, key=len)
        is_set_off = not all(each.strip(_BLANK) for each in top[index:start])
        if _is_like_a_row(line, cells, is_set_off, layout) and not _heads_numbers(
            top, layout, form
        ):
            raise DataError(
                f"{file.place(index + 1)}: no field {shown(field)} among {listed(cells)}; give "
                f"{OPTION.field} one of those or, if line {start + 1} is the header, delete those "
                "above it"
            )


def _is_like_a_row(line: str, cells: list[str], is_set_off: bool, layout: Layout) -> bool:
    """Tell whether a line looks like a row of the table, and not like a title.

    `is_set_off` says that an empty row stands between it and the header.
    """
    if not _filled(cells) or line.startswith(("sep=", "#")):  # Excel's hint, or a comment.
        return False
    if len(layout.header) == 1:
        is_prose = " " in line.strip() and len(cells) <= 1 + line.count(", ")
        return not (is_set_off or is_prose)
    if _filled(cells) < max(2, _filled(layout.header) - 1) or len(cells) < len(layout.header):
        return False
    if _NUMBER.fullmatch(layout.header[0]):
        return True
    # A title can hold the separator, as in "Births, 2026", "Source:,census" or "Saved,2026-01-31".
    is_label = cells[0].rstrip().endswith(":")
    is_dated = bool(_NUMBER.fullmatch(cells[1])) and (is_set_off or ", " in line)
    return not (is_label or (is_dated and _filled(cells) == 2))


def _heads_numbers(top: list[str], layout: Layout, form: str | None) -> bool:
    """Tell whether the header holds no number but stands over a column of them."""
    rows = cell_reader(iter(top[layout.skipped :]), layout.separator, form, strict=False)
    columns = zip(layout.header, *filter(_filled, rows), strict=False)
    return not any(map(_NUMBER.fullmatch, layout.header)) and any(
        name.strip() and cells and all(map(_NUMBER.fullmatch, cells)) for name, *cells in columns
    )


def _filled(cells: list[str]) -> int:
    """Count the cells that are not empty."""
    return sum(bool(cell.strip()) for cell in cells)


def _header_at(top: list[str], index: int, form: str | None, field: str) -> Layout | None:
    """Return the layout if a row that holds the field starts at this line.

    Each start is parsed afresh, so that a stray quote in a title cannot hide the header.
    """
    found = []
    for separator in _separators(form):
        reader: Any = cell_reader(iter(top[index:]), separator, form, strict=False)
        if matching(cells := next(reader), field):
            found.append(Layout(separator, cells, index + reader.line_num))
    return max(found, key=lambda layout: len(layout.header), default=None)


def _usual_width(top: list[str], separator: str, form: str | None) -> tuple[float, int]:
    """Return the share of rows that have the commonest number of cells, and that number."""
    rows = cell_reader(iter(top), separator, form, strict=False)
    widths = Counter(len(row) for row in rows if "".join(row).strip())
    width, rows_with_it = max(widths.items(), key=lambda item: item[::-1], default=(1, 0))
    return rows_with_it / max(widths.total(), 1), width


def find_column(file: TextFile, layout: Layout, field: Field) -> int:
    """Return a field's column, counted from 0."""
    place = file.place(layout.skipped or 1)
    found = matching(layout.header, str(field))
    if len(found) > 1:
        raise DataError(
            f"{place}: {len(found)} columns are named {shown(field)}; rename all but one"
        )
    if found:
        return found[0]
    if (number := column_number(field)) is None:
        names = listed(filter(None, layout.header)) or "unnamed columns"
        raise DataError(
            f"{place}: no field {shown(field)} among {names}; "
            "give both fields by name, or both by number"
        )
    return number - 1
