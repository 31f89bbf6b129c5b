"""The answers to messages, in HL7's original mode."""

from datetime import datetime
from uuid import uuid4

from labcue.connectors.hl7.messages import Refused, Segment, Unsupported

_ESCAPES = str.maketrans(
    dict.fromkeys(range(32), " ") | {ord(mark): f"\\{letter}\\" for mark, letter in zip("|^~\\&", "FSRET", strict=True)}
)


def acknowledgement(header: Segment, refusal: Refused | None, now: datetime) -> str:
    """`header` is from `header_of`. Its text goes back as the bytes that came, if the answer is sent as Latin-1."""

    def field(number: int) -> str:
        if (whole := header.field(number).whole[:200]).isalnum() or not whole:
            return whole
        return "^".join(header.text(number, n)[:200].translate(_ESCAPES) for n in (1, 2, 3)).rstrip("^")

    code = "AA" if refusal is None else "AR" if isinstance(refusal, Unsupported) else "AE"
    kind = f"ACK^{header.text(9, 2)[:3].translate(_ESCAPES)}".rstrip("^")
    own = [field(5) or "labcue", field(6), field(3), field(4), f"{now:%Y%m%d%H%M%S%z}", "", kind, uuid4().hex[:20]]
    reason = [str(refusal).translate(_ESCAPES)] if refusal else []
    lines = [["MSH", "^~\\&", *own, field(11) or "P", field(12) or "2.5.1"], ["MSA", code, field(10), *reason]]
    return "".join("|".join(line) + "\r" for line in lines)


def answer(acknowledgements: list[str], *, is_batch: bool) -> bytes:
    text = "".join(acknowledgements)
    return (f"BHS|^~\\&\r{text}BTS|{len(acknowledgements)}\r" if is_batch else text).encode("latin-1", "replace")
