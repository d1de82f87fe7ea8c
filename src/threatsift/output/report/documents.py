"""A report made of text, tables and pictures, which can be printed or saved as one HTML page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TextIO

from threatsift.output.safe_text import make_printable


@dataclass
class Section:
    """A heading with any of a text, a table and pictures."""

    heading: str
    text: str = ""
    rows: Sequence[Mapping[str, Any]] = ()
    # PNG files by their description.
    figures: Mapping[str, bytes] = field(default_factory=dict)

    @property
    def columns(self) -> list[str]:
        """Return the names of the table's columns, in the order of their first use."""
        return list(dict.fromkeys(name for row in self.rows for name in row))

    @property
    def cells(self) -> list[list[str]]:
        """Return the rows of the table as text."""
        columns = self.columns
        return [[_format_cell(row.get(name)) for name in columns] for row in self.rows]


@dataclass
class Document:
    """A title and its sections."""

    title: str
    sections: list[Section] = field(default_factory=list)

    def to_html(self) -> str:
        """Return the document as one page."""
        return render("document.html", document=self)

    def print_to(self, stream: TextIO) -> None:
        """Print the texts and tables, without the pictures."""
        from rich.console import Console
        from rich.table import Table
        from rich.text import Text

        console = Console(file=stream, width=None if stream.isatty() else 160, highlight=False)
        console.print(Text(make_printable(self.title), style="bold"))
        for section in self.sections:
            if section.text or section.rows:
                console.print(Text(f"\n{make_printable(section.heading)}", style="bold"))
            if section.text:
                console.print(Text(make_printable(section.text)))
            if section.rows:
                table = Table(box=None, pad_edge=False)
                for name in section.columns:
                    table.add_column(Text(make_printable(name)), overflow="fold")
                for cells in section.cells:
                    table.add_row(*map(Text, cells))
                console.print(table)


def render(template: str, **values: Any) -> str:
    """Fill a page template. Everything that is filled in is escaped."""
    from threatsift.output.report.environment import create_environment

    return create_environment().get_template(template).render(**values)


def write_page(page: str, stream: TextIO) -> None:
    """Write a page in ASCII, with character references, so that the stream's encoding cannot garble it."""
    stream.write(page.encode("ascii", "xmlcharrefreplace").decode() + "\n")


def _format_cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return " to ".join(map(_format_cell, value))
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    return "" if value is None else make_printable(str(value))
