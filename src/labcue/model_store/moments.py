"""The times at which a chart had something new for a model."""

from collections import defaultdict
from datetime import UTC, datetime

from labcue.clinical.chart import SHIFTED, Chart
from labcue.clinical.inputs import INPUTS
from labcue.clinical.results import ALWAYS, NEVER, ROUTINE, UNDATED
from labcue.model_store.manifest import Selection
from labcue.model_store.unusable import main_sources


def moments(chart: Chart, selection: Selection, now: datetime) -> list[datetime]:
    """When a required result, or a whole draw, became known. Never empty, so that no patient goes unlisted.

    A required result that was set aside counts too: else the last good result would pass for the newest.
    """
    if not selection.needed_results:
        return _days_with_news(chart, selection, now)
    times: set[datetime] = set()
    draws: dict[datetime, dict[str, list[datetime]]] = defaultdict(lambda: defaultdict(list))
    for spec in selection.needed_results:
        for result in chart.results.get(spec.name, ()):
            if spec.name in selection.same_draw:
                draws[result.time][spec.name].append(result.known)
            else:
                times.add(result.known)
    for draw in draws.values():
        if len(draw) == len(selection.same_draw):
            whole = max(map(min, draw.values()))
            times.update(known for versions in draw.values() for known in versions if known >= whole)

    required = {name for spec in selection.needed_results for name in main_sources(spec)}
    dated = [entry for entry in chart.set_aside if entry.time and entry.fault not in ROUTINE | UNDATED]
    times.update(entry.known for entry in dated if entry.analyte in required)
    return sorted(times) or [_last_word(chart, selection, now)]


def _days_with_news(chart: Chart, selection: Selection, now: datetime) -> list[datetime]:
    """For a model that needs no result: the last time on each day with a new diagnosis, encounter or input."""
    times = [
        *(entry.known for entry in chart.diagnoses),
        # An encounter that is still open has only a made-up end.
        *(stay.end if stay.end <= now or stay.start > now else stay.start for stay in chart.visits),
        *(result.known for spec in selection.inputs for result in chart.results.get(spec.name, ())),
    ]
    dated = sorted(time for time in times if ALWAYS < time < NEVER)
    # Only a date-shifted chart lies in the future.
    past = [time for time in dated if time <= now] or [time for time in dated if time > now + SHIFTED]
    return list({time.astimezone(UTC).date(): time for time in past}.values()) or [now]


def _last_word(chart: Chart, selection: Selection, now: datetime) -> datetime:
    """The time at which to say what is lacking: the last part of a required input, else the present."""
    analytes = [name for spec in selection.needed_results for name in INPUTS[spec.name].analytes]
    if parts := [result.known for name in analytes for result in chart.results.get(name, ())]:
        return max(parts)
    # A date-shifted chart may lie wholly in the future.
    return max([now, *(results[-1].known for results in chart.results.values() if results)])
