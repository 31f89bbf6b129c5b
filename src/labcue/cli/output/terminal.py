"""Tables and cards for a terminal."""

import time
from collections.abc import Iterable, Iterator
from typing import IO, TypeVar

from rich import box
from rich.console import Console
from rich.markup import escape
from rich.panel import Panel
from rich.table import Table
from rich.text import Text

from labcue.services.cards.card import as_text

T = TypeVar("T")

LOG_SECONDS = 15
COLOURS = {"info": "blue", "warning": "yellow", "critical": "red"}


def console(file: IO[str] | None = None, *, stderr: bool = False, piped_width: int = 200) -> Console:
    """Makes a console without markup, which could misread ids and file names. A pipe gets `piped_width`, not 80."""
    out = Console(file=file, stderr=stderr, markup=False, highlight=False, emoji=False)
    if not out.is_terminal:
        out.width = piped_width
    return out


def track(steps: Iterable[T], description: str, total: int) -> Iterator[T]:
    """Shows progress as a bar on a terminal, and otherwise as occasional lines. A `total` of 0 means unknown."""
    out = console(stderr=True)
    if out.is_terminal:
        from rich.progress import Progress

        with Progress(console=out, transient=True, redirect_stdout=False) as bar:
            yield from bar.track(steps, total or None, description=escape(description))
        return
    out.print(description)
    last_printed = time.monotonic()
    for done, step in enumerate(steps, 1):
        if time.monotonic() - last_printed > LOG_SECONDS:
            out.print(f"{description}: {done / total:.0%}" if total else f"{description}: part {done}")
            last_printed = time.monotonic()
        yield step


def plain(text: str) -> Text:
    """Replaces control characters, with which text from a chart could rewrite the screen."""
    return Text("".join(letter if letter.isprintable() else "\ufffd" for letter in text))


def table(headers: Iterable[str], rows: Iterable[Iterable[object]]) -> Table:
    drawn = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        drawn.add_column(header, overflow="fold")
    for row in rows:
        drawn.add_row(*(plain(str(cell)) for cell in row))
    return drawn


def card_panel(indicator: str, summary: str, detail: str) -> Panel:
    from rich.markdown import Markdown

    body = Markdown(f"**{as_text(summary)}**\n\n{detail}")
    return Panel(body, title=indicator, title_align="left", border_style=COLOURS[indicator])
