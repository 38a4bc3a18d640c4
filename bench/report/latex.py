"""Tables for LaTeX's booktabs. Users' text stays text."""

import re
from collections.abc import Sequence

from bench.report.document import Table

_ESCAPES = str.maketrans({
    **{character: f"\\{character}" for character in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "–": "--"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "\n": " "},
})  # fmt: skip
_MINUS = re.compile(r"(?<=[ \[])-(?=\d\.\d)")


def latex(tables: Sequence[Table]) -> str:
    """One tabular, with a panel for each table. They share their columns."""
    columns = len(tables[0].header)
    lines = ["% Needs booktabs.", rf"\begin{{tabular}}{{l{'r' * (columns - 1)}}}", r"\toprule", _row(tables[0].header)]
    for table in tables:
        lines += [r"\midrule", rf"\multicolumn{{{columns}}}{{l}}{{\textit{{{table.title.translate(_ESCAPES)}}}}} \\"]
        lines += map(_row, table.rows)
    return "\n".join([*lines, r"\bottomrule", r"\end{tabular}"]) + "\n"


def _row(cells: Sequence[str]) -> str:
    row = _MINUS.sub("$-$", " & ".join(cell.translate(_ESCAPES) for cell in cells))
    guard = "{}" if row.lstrip().startswith(("[", "*")) else ""  # the line before would take these as its options
    return rf"{guard}{row} \\"
