"""What is kept with a long chart gives the answers of reading it anew."""

from datetime import timedelta

from hypothesis import given
from hypothesis import strategies as st

from labcue.clinical import aki
from labcue.clinical.chart import build_chart
from labcue.clinical.history import History, is_exact
from labcue.clinical.person import Person
from labcue.clinical.results import Result, Standing
from labcue.clinical.snapshot import Snapshot
from labcue.clinical.stays import Setting, Stay
from tests.support.resources import NOW

DAY = timedelta(days=1)
DRAWS = st.lists(
    st.tuples(
        st.sampled_from([0, 1, 2, 3, 5, 9, 40, 89, 91, 200, 452, 455, 458]),
        st.sampled_from([0, 0, 0, 1, 4]),
        st.sampled_from([0.4, 0.9, 1.0, 1.6, 4.2]),
        st.sampled_from([None, None, None, "<"]),
        st.sampled_from(Standing),
    ),
    max_size=12,
)


@given(DRAWS, st.permutations([0, 1, 2, 4, 30, 95]), st.booleans())
def test_every_time_sees_what_was_known_then_in_whatever_order_they_are_asked(draws, days_ago, at_home):
    results = [
        Result("creatinine", value, NOW - ago * DAY, NOW - (ago - late) * DAY, str(n), bound, standing)
        for n, (ago, late, value, bound, standing) in enumerate(draws)
    ]
    chart = build_chart("p", Person(), results, stays=[Stay(Setting.INPATIENT, NOW - 6 * DAY, NOW - 2 * DAY)])
    for at in (NOW - days * DAY for days in days_ago):
        snapshot = Snapshot(chart, at)
        known = {r.time: r for r in chart.results.get("creatinine", ()) if r.known <= at < r.replaced and r.time <= at}
        wanted = [r for r in known.values() if at - r.time <= 90 * DAY and not (at_home and snapshot.setting(r.time))]
        assert list(snapshot.results("creatinine", 90 * DAY, at_home=at_home)) == wanted[::-1]

        history = History(snapshot, "creatinine", 90 * DAY, at_home=at_home)
        assert list(history.values) == [r.value for r in wanted]
        assert list(history.where(is_exact)) == [r.comparator is None for r in wanted]
        assert [history[n] for n in range(len(wanted))] == wanted

        baselines = aki.Baselines(list(known.values()))
        injuries = [baselines.injury(r) for r in known.values() if at - r.time <= aki.RECOVERY]
        assert aki.recent_injuries(snapshot) == list(filter(None, injuries))
