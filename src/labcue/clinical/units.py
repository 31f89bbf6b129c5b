"""One spelling for each unit, however a lab writes it."""

import re
from functools import lru_cache

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")

# Applied in order to the lower-cased unit. Case can go because units are looked up per analyte:
# "G/L" means giga per litre for a cell count and grams per litre for hemoglobin.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\{[^}]*\}|\s", ""),  # UCUM annotations carry no meaning
        (r"[µ\u03bc]|micro|mc(?=[glm])", "u"),
        (r"lit(er|re)s?", "l"),
        (r"nano", "n"),
        (r"pico", "p"),
        (r"^gm/", "g/"),
        (r"\.l-1$", "/l"),
        (r"^[x×*]?10(?:\*\*|[*^e]|\()(\d+)\)?", r"10*\1"),
        (r"^x?1000/", "10*3/"),
        (r"(?<=m)(\^|\*\*?)(?=[23])", ""),
        (r"/(mm3|cumm|cmm)$", "/ul"),
        (r"(cells|#)(?=/)", ""),
        (r"(?<=[gl])_?(creatinine|creat|crea|cr)\.?$", ""),
        (r"^mm\[hg\]$", "mmhg"),
        (r"1,73", "1.73"),
        (r"/$", ""),  # what is left of "mL/min/{1.73_m2}"
    ]
]

# Cells per litre, as a power of ten.
COUNT_UNITS = {
    "/ul": 6,
    "10*6/l": 6,
    **dict.fromkeys(["10*9/l", "10*3/ul", "k/ul", "thou/ul", "thousand/ul", "/nl", "gpt/l", "g/l", "giga/l"], 9),
    **dict.fromkeys(
        ["10*12/l", "10*6/ul", "m/ul", "mil/ul", "mio/ul", "million/ul", "/pl", "tpt/l", "t/l", "tera/l"], 12
    ),
}


@lru_cache(maxsize=1024)
def spelling(unit: str) -> str:
    """`x10E9/L`, `10^9/l` and `10⁹/L` all become `10*9/l`."""
    text = re.sub(r"(?<=10)(?=[⁰¹²³⁴⁵⁶⁷⁸⁹])", "^", unit).translate(_SUPERSCRIPTS).lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text
