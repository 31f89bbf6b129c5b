"""The four-variable Kidney Failure Risk Equation (Tangri et al. 2016), for CKD G3 to G5."""

from math import exp, log, pow
from typing import Literal

from labcue.clinical.person import Sex

Region = Literal["north-america", "elsewhere"]

BASELINE_SURVIVAL = {
    ("north-america", 2): 0.9750,
    ("north-america", 5): 0.9240,
    ("elsewhere", 2): 0.9832,
    ("elsewhere", 5): 0.9365,
}


def kfre(age: float, sex: Sex, egfr: float, uacr: float, *, years: int, region: Region) -> float:
    """The risk of dialysis or a transplant within two or five years. UACR in mg/g."""
    score = (
        -0.2201 * (age / 10 - 7.036)
        + 0.2467 * ((sex == "male") - 0.5642)
        - 0.5567 * (egfr / 5 - 7.222)
        + 0.4510 * (log(uacr) - 5.137)
    )
    return 1 - pow(BASELINE_SURVIVAL[region, years], exp(score))
