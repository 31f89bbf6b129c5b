"""A sound document with a few of its parts replaced, for Hypothesis."""

from copy import deepcopy

from hypothesis import strategies as st

MARKUP = "<img src=x onerror=alert(1)>[here](https://other.example)"
ODD = [MARKUP, "", " ", "\0", "0001-01-01", "9999-12-31T23:59:59-14:00", "1800-01-01", "<5", "1e999", "nan", "mg/dL"]
ODD += ["entered-in-error", "cancelled", "Patient/p2", "Bundle", "Patient", 0, -1, 1e308, 5e-324, 10**30, True]
_GONE = object()
LEAVES = st.sampled_from(ODD) | st.none() | st.text(max_size=8) | st.floats(allow_nan=False, allow_infinity=False)
VALUES = LEAVES | st.lists(LEAVES, max_size=2) | st.dictionaries(st.sampled_from(["value", "code", "x"]), LEAVES)


def paths(node, path=()):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield (*path, key)
        yield from paths(node[key], (*path, key))


def at(node, path):
    return at(node[path[0]], path[1:]) if path else node


@st.composite
def mutated(draw, document, values=VALUES):
    document = deepcopy(document)
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(paths(document))):
            break
        *path, key = draw(st.sampled_from(places))
        value = draw(values | st.just(_GONE) | st.sampled_from(places).map(lambda other: deepcopy(at(document, other))))
        if value is _GONE:
            del at(document, path)[key]
        else:
            at(document, path)[key] = value
    return document
