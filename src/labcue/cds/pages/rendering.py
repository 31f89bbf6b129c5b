"""Templates in which everything from a chart is escaped."""

from datetime import datetime, tzinfo

from jinja2 import Environment, PackageLoader, StrictUndefined
from markdown_it import MarkdownIt
from markupsafe import Markup

from labcue.cds.monitoring.durations import span
from labcue.clinical.alerts import UNSEEN, Status
from labcue.json_object import Json
from labcue.services.cards import wording

_MARKDOWN = MarkdownIt("commonmark", {"html": False}).enable("table")


def templates(package: str, zone: tzinfo) -> Environment:
    def when(time: datetime | str) -> str:
        return wording.when(datetime.fromisoformat(time) if isinstance(time, str) else time, zone)

    environment = Environment(loader=PackageLoader(package), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {
        "markdown": lambda text: Markup(_MARKDOWN.render(text)),
        "when": when,
        "span": span,
        "waiting_since": waiting_since,
        "label": lambda name: wording.label(name, capital=True),
    }
    return environment


def waiting_since(alert: Json) -> datetime:
    """The first call for attention since the alert was last answered."""
    since = None
    for event in alert["history"]:
        if event["event"] in (Status.ACKNOWLEDGED, Status.DISMISSED):
            since = None
        elif event["event"] in UNSEEN:
            since = since or event["time"]
    changed: datetime = alert["changed"]
    return since or changed
