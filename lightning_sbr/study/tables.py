"""A table of text, in each notation. Whatever a cell holds stays text."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass, field

LATEX = {
    **{mark: f"\\{mark}" for mark in "&%$#_{}"},
    **{mark: f"{{{mark}}}" for mark in "[]*-"},  # which `\\` would take as its own, or -- join
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "²": r"$^2$",
}


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]
    caption: str = ""
    bold: set[tuple[int, int]] = field(default_factory=set)  # row and column

    def _cells(self, escape: Callable[[str], str], bold: str) -> list[list[str]]:
        """The header and the rows, on one line each."""
        return [
            [
                (bold if (n, column) in self.bold else "%s") % escape(" ".join(cell.split()))
                for column, cell in enumerate(row)
            ]
            for n, row in enumerate([self.header, *self.rows], -1)
        ]

    def markdown(self) -> str:
        header, *rows = self._cells(markdown_text, "**%s**")
        rule = ["---", *["--:"] * (len(header) - 1)]
        return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *rows])

    def latex(self) -> str:
        header, *rows = (
            " & ".join(row) + r" \\" for row in self._cells(latex_text, r"\textbf{%s}")
        )
        lines = [
            r"\begin{table}[htbp]\centering",
            rf"\caption{{{latex_text(f'{self.title}. {self.caption}')}}}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{l{'r' * (len(self.header) - 1)}}}",
            *(r"\toprule", header, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}}",
            r"\end{table}",
        ]
        return "\n".join(lines) + "\n"

    def html(self) -> str:
        header, *rows = self._cells(html.escape, "<b>%s</b>")
        lines = ["".join(f"<th>{cell}</th>" for cell in header)]
        lines += ["".join(f"<td>{cell}</td>" for cell in row) for row in rows]
        table = "\n".join(f"<tr>{line}</tr>" for line in lines)
        title, caption = html.escape(self.title), html.escape(self.caption)
        return f"<h3>{title}</h3>\n<div><table>\n{table}\n</table></div>\n<p>{caption}</p>\n"


def markdown_text(text: str) -> str:
    r"""An underscore inside a word is no markup.

    >>> print(markdown_text("a_b & <c> | _d_"))
    a_b \& \<c\> \| \_d\_
    """
    return re.sub(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", " ".join(text.split()))


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(str.maketrans(LATEX))
