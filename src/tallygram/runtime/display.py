"""Show a result in a notebook as a short table."""

from collections.abc import Sequence
from html import escape

_MOST_ROWS = 40


class Tabular:
    """Something that can say itself as a caption and rows."""

    def _table(self) -> tuple[str, Sequence[Sequence[object]]]:
        """Return a caption, and rows of which the first is the header."""
        raise NotImplementedError

    def _repr_html_(self) -> str:
        caption, (header, *rows) = self._table()
        if len(rows) > _MOST_ROWS:
            rows = [*rows[:_MOST_ROWS], [f"and {len(rows) - _MOST_ROWS:,} more"]]
        body = "".join(_row("td", row) for row in rows)
        return (
            '<table class="tex2jax_ignore mathjax_ignore">'
            f'<caption style="caption-side:top;text-align:left">{_text(caption)}</caption>'
            f"<thead>{_row('th', header)}</thead><tbody>{body}</tbody></table>"
        )


def _row(tag: str, values: Sequence[object]) -> str:
    def cell(value: object) -> str:
        side = "right" if isinstance(value, int | float) else "left"
        return f'<{tag} style="text-align:{side};white-space:pre-wrap">{_text(value)}</{tag}>'

    return f"<tr>{''.join(map(cell, values))}</tr>"


def _text(value: object) -> str:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return f"{value:,}" if isinstance(value, int) else f"{value:.6g}"
    # In an element of its own, a dollar sign cannot pair with another to start a formula.
    return escape(str(value)).replace("$", "<span>$</span>")
