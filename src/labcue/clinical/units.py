"""Units by their grammar: one spelling for each, and the size of any that is an amount in a volume or an amount."""

import re
from functools import lru_cache
from typing import NamedTuple

_SUPERSCRIPTS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-")

# Each as a power of ten.
PREFIXES = {"k": 3, "": 0, "d": -1, "m": -3, "u": -6, "n": -9, "p": -12, "f": -15}
NUMBER_WORDS = {
    **dict.fromkeys(["", "1"], 0),
    **dict.fromkeys(["1000", "k", "th", "thou", "thous", "thousand", "thousands", "tsd", "tausend", "tys"], 3),
    **dict.fromkeys(["lakh", "lakhs"], 5),
    **dict.fromkeys(["m", "mpt", "mil", "mill", "mio", "mln", "million", "millions"], 6),
    **dict.fromkeys(["g", "gpt", "giga", "bil", "bill", "billion", "billions", "mrd"], 9),
    **dict.fromkeys(["t", "tpt", "tera", "tril", "trill", "trillion"], 12),
}

# Applied in order to the lower-cased unit. Case can go because units are looked up per analyte:
# "G/L" means giga per litre for a cell count and grams per litre for hemoglobin.
_REWRITES = [
    (re.compile(pattern), replacement)
    for pattern, replacement in [
        (r"\bper\b", "/"),
        # A UCUM annotation carries no meaning, unless a lab has put the size of the unit into it.
        (rf"^\{{(x?10\D{{1,2}}\d+|{'|'.join(filter(None, NUMBER_WORDS))})\}}(?=/)", r"\1"),
        (r"\{[^}]*\}|\s|\.(?=/)", ""),
        (r"[µ\u03bc]|micro|mc(?=[glm])", "u"),
        (r"(m)illi(?!on)|(d)eci|(n)ano|(p)ico|(f)emto|(k)ilo", r"\1\2\3\4\5\6"),
        (r"lit(er|re)s?", "l"),
        (r"gram(me)?s?|(?<![a-z]{2})gms?(?=[/%]|$)", "g"),
        (r"moles?", "mol"),
        (r"(equivalents?|val)(?=/)", "eq"),
        # As HL7 v2 senders write them: the names of ISO 11073, and ratios that have lost their stroke.
        (r"^mdc_dim_", ""),
        (r"^([munp]mol|ml)(l|min)$", r"\1/\2"),
        (r"^percent$", "%"),
        (r"(?<=g)%$", "/dl"),
        (r"[.·*]([dmun]?l)\^?-1$", r"/\1"),
        (r"^[x×*]?(?:10(?:\*\*|[*^e]\+?|[+(])|1?e\+?)(\d+)\)?", r"10*\1"),
        # The power of ten has lost its superscript.
        (r"^[x×*]?10(3|6|9|12)(?=/)", r"10*\1"),
        (r"^[x×*](?=1000)", ""),
        (r"(?<=m)(\^|\*\*?)(?=[23])", ""),
        (r"/(mm3|cu\.?mm|cmm|mmc)$", "/ul"),
        (r"/100ml$", "/dl"),
        (r"(cells?|zellen|#)(?=/)", ""),
        (r"(?<=[gl])_?(creatinine|creat|crea|krea|cr)\.?$", ""),
        (r"^mm\[hg\]$", "mmhg"),
        (r"1,73", "1.73"),
        (r"(?<=1\.73)s?qm$", "m2"),
        (r"/$", ""),  # what is left of "mL/min/{1.73_m2}"
    ]
]
_TERM = rf"({'|'.join(PREFIXES)})(g|mol|eq|l)"
_AMOUNT = re.compile(f"{_TERM}/{_TERM}")
_COUNT = re.compile(rf"(?:10\*(\d\d?)|({'|'.join(NUMBER_WORDS)}))/({'|'.join(PREFIXES)})l")


class Size(NamedTuple):
    """`mg/dL` is ten to the power of -2 of the kind `g/l`."""

    kind: str
    power: int


@lru_cache(maxsize=1024)
def spelling(unit: str) -> str:
    """`x10E9/L`, `10^9/l` and `10⁹/L` all become `10*9/l`."""
    text = re.sub(r"^([mµ\u03bcun])M$", r"\1mol/L", unit.strip())
    text = re.sub(r"(?<=10)(?=[⁰¹²³⁴⁵⁶⁷⁸⁹])", "^", text).translate(_SUPERSCRIPTS).lower()
    for pattern, replacement in _REWRITES:
        text = pattern.sub(replacement, text)
    return text


def size(spelled: str, *, counts_cells: bool) -> Size | None:
    """Returns None for a unit that is no such ratio."""
    if counts_cells and (count := _COUNT.fullmatch(spelled)):
        cells = int(count[1]) if count[1] else NUMBER_WORDS[count[2]]
        # No lab counts blood in thousands per millilitre: "K/mL" is a garbled "K/µL".
        return None if count[3] == "m" and cells < NUMBER_WORDS["million"] else Size("/l", cells - PREFIXES[count[3]])
    if not counts_cells and (amount := _AMOUNT.fullmatch(spelled)):
        return Size(f"{amount[2]}/{amount[4]}", PREFIXES[amount[1]] - PREFIXES[amount[3]])
    return None
