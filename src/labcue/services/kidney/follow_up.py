"""Findings that call for one more test, which nobody has done."""

from datetime import timedelta

from labcue.clinical import aki
from labcue.clinical.aki import YEAR, Injury
from labcue.clinical.dipstick import DIPSTICK
from labcue.clinical.needs import Needs
from labcue.clinical.results import Result
from labcue.clinical.snapshot import Snapshot

# KDIGO 2012 asks for a check three months after an injury. That a creatinine from day 60 will do is our own limit.
CHECK_DUE, CHECK_COUNTS_FROM = aki.RECOVERY, timedelta(days=60)
# A ratio from so long before a dipstick answers it too. This limit is our own.
RATIO_STANDS = timedelta(days=90)

NEEDS = Needs.results("creatinine", within=YEAR + aki.BASELINES) | Needs.results(
    DIPSTICK, "uacr", "upcr", within=2 * YEAR
)


def unchecked_injury(snapshot: Snapshot) -> Injury | None:
    """The worst injury of the last year, if its check is due and no creatinine is late enough to be that check."""
    newest = snapshot.latest("creatinine", YEAR)
    if newest is None or snapshot.at - newest.time < CHECK_DUE - CHECK_COUNTS_FROM:
        return None
    unchecked = aki.injuries(snapshot, min(snapshot.at - newest.time + CHECK_COUNTS_FROM, YEAR))
    due = [injury for injury in unchecked if snapshot.at - injury.creatinine.time >= CHECK_DUE]
    return max(due, key=lambda injury: injury.stage, default=None)


def unconfirmed_dipstick(snapshot: Snapshot) -> Result | None:
    dipstick = snapshot.latest(DIPSTICK, YEAR)
    if dipstick is None or not dipstick.value:
        return None
    since = snapshot.at - dipstick.time + RATIO_STANDS
    return None if snapshot.latest("uacr", since) or snapshot.latest("upcr", since) else dipstick
