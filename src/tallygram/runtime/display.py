"""Show a result in a notebook as a short table."""

import math
from collections.abc import Sequence
from numbers import Integral, Real

_MOST_ROWS = 20


class Tabular:
    """A result that can be shown as a table with a caption."""

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        """Return a caption, and rows of which the first is the header."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        caption, (header, *rows) = self._table()
        shown, hidden = rows[:_MOST_ROWS], len(rows) - _MOST_ROWS
        sides = [
            "right" if any(isinstance(row[column], Real) for row in shown) else "left"
            for column in range(len(header))
        ]
        body = "".join(_row("td", row, sides) for row in shown)
        if hidden > 0:
            more = f"and {hidden:,} more"
            body += f'<tr><td colspan="{len(header)}" style="text-align:left">{more}</td></tr>'
        # A <caption> is only as wide as its table, which would fold it into a column of words.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f'<p style="margin:0 0 0.4em">{_text(caption)}</p>'
            '<table style="margin-left:0;font-variant-numeric:tabular-nums">'
            f"<thead>{_row('th', header, sides)}</thead><tbody>{body}</tbody></table></div>"
        )


def _row(tag: str, values: Sequence[object], sides: Sequence[str]) -> str:
    cells = (
        f'<{tag} style="text-align:{side};white-space:pre-wrap">{_text(value)}</{tag}>'
        for value, side in zip(values, sides, strict=True)
    )
    return f"<tr>{''.join(cells)}</tr>"


def _text(value: object) -> str:
    from html import escape  # Its table of entities would cost every command 0.5 MB.

    if isinstance(value, Integral):
        return f"{value:,}"
    if isinstance(value, Real):
        number = float(value)
        if math.isinf(number):
            return "∞" if number > 0 else "−∞"
        # Six decimals line a column up, but would hide a tiny value or spell out a huge one.
        return f"{number:,.6f}" if number == 0 or 1e-4 <= abs(number) < 1e9 else f"{number:.2e}"
    # In an element of its own, a dollar sign cannot pair with another to start a formula.
    return escape(str(value)).replace("$", "<span>$</span>")
