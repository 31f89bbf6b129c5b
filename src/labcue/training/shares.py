"""A share as a recipe writes it, such as "5%"."""

import re
from typing import Annotated

from pydantic import BeforeValidator, Field


def _share(text: object) -> object:
    if not (isinstance(text, str) and re.fullmatch(r"\d\d?(\.\d+)? ?%", text)):
        raise ValueError('must be a percentage in quotes below 100, such as "5%"')
    return float(text[:-1]) / 100


Share = Annotated[float, BeforeValidator(_share), Field(gt=0, lt=1)]
