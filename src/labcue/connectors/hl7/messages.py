"""From bytes to segments and fields: batches, line ends, character sets and escapes."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import NamedTuple

from hl7lw import Hl7Exception, Hl7Parser, Hl7Segment
from msgspec import Struct

from labcue.errors import InputError

# HL7's table 0211 as far as a delimiter is one byte that no other character holds, and what senders write for it.
CHARACTER_SETS = {
    **{f"{prefix}{n}": f"iso8859-{n}" for n in (*range(1, 10), 15) for prefix in ("8859", "ISO8859")},
    **dict.fromkeys(["UNICODEUTF8", "UNICODE", "UTF8", "ISOIR192"], "utf-8"),
    # Senders that declare Latin-1 mostly write Windows' superset of it.
    **dict.fromkeys(["88591", "ISO88591", "LATIN1", "ISOIR100", "WINDOWS1252", "CP1252"], "cp1252"),
    "GB180302000": "gb18030",
    "BIG5": "big5",
    "KSX1001": "euc-kr",
}
# Many a sender declares these, whatever it writes.
UNDECLARED = ("", "ASCII", "USASCII", "ISOIR6")
MOST_SEGMENTS, LONGEST_HEADER = 20_000, 10_000
NULL, GARBLED = '""', "\ufffd"

# What a capture of MLLP, or an old editor, leaves around a line.
_PADDING = b" \t\x0b\x1c\x1a\x00"
_BATCH_SEGMENT = re.compile(rb"(FHS|BHS|BTS|FTS)(\W|$)")
_HEADER = re.compile(rb"MSH(\||[^\w\s]{4})")
# Files that were joined without a line end.
_WITHIN_A_LINE = re.compile(rb"(?<=.)(?:\xef\xbb\xbf)?(?=MSH\|\^~\\&)")
_SEGMENT_NAME = re.compile(r"[A-Z][A-Z0-9]{2}")


class Refused(InputError):
    """A message cannot be read. The reason holds nothing of a patient."""


class Unsupported(Refused):
    """A message is of a type that labcue does not read."""


class Grammar(NamedTuple):
    field: str
    component: str
    repetition: str
    escape: str
    subcomponent: str
    encoding: str

    def plain(self, text: str) -> str:
        """Resolves the escapes, and gives nothing for HL7's null."""
        if self.escape not in text:
            return "" if text == NULL else text.strip()
        marks = dict(zip("FSRET", self, strict=False)) | {"H": "", "N": ""}

        def meaning(match: re.Match[str]) -> str:
            if (code := match[1])[0] == "X":
                return bytes.fromhex(code[1:]).decode(self.encoding, "replace").replace("\0", GARBLED)
            return marks.get(code, " ")

        mark = re.escape(self.escape)
        return re.sub(rf"{mark}([FSRETHN]|X(?:[0-9A-Fa-f]{{2}})+|\.[a-z]{{2}} ?[+-]?\d*){mark}", meaning, text).strip()


class Field(Struct, frozen=True, gc=False):
    """One repetition of a field. Codes, units and ranges come again and again, so it can be the key of a cache."""

    raw: str
    grammar: Grammar

    def text(self, component: int = 1, subcomponent: int | None = None) -> str:
        """Without `subcomponent`, the component is read whole, since senders forget to escape an ampersand."""
        parts = self.raw.split(self.grammar.component, component)
        raw = parts[component - 1] if component <= len(parts) else ""
        if subcomponent:
            raw = "".join(raw.split(self.grammar.subcomponent)[subcomponent - 1 : subcomponent])
        return self.grammar.plain(raw)

    @property
    def whole(self) -> str:
        return "^".join(map(self.grammar.plain, self.raw.split(self.grammar.component))).rstrip("^")


class Segment:
    __slots__ = ("_fields", "_grammar", "name")

    def __init__(self, parsed: Hl7Segment, grammar: Grammar) -> None:
        self.name, self._fields, self._grammar = parsed.name, dict[int, str](enumerate(parsed.fields, 1)), grammar

    def field(self, number: int) -> Field:
        return Field(self._fields.get(number, "").partition(self._grammar.repetition)[0], self._grammar)

    def text(self, number: int, component: int = 1, subcomponent: int | None = None) -> str:
        if not (raw := self._fields.get(number)):
            return ""
        if raw.isalnum():
            return raw if component == 1 and subcomponent in (None, 1) else ""
        return self.field(number).text(component, subcomponent)

    def repetitions(self, number: int) -> list[Field]:
        raw = self._fields.get(number)
        return [Field(one, self._grammar) for one in raw.split(self._grammar.repetition) if one] if raw else []

    def is_null(self, number: int) -> bool:
        """Whether the sender says to erase what the field held. An empty field says nothing."""
        return self._fields.get(number) == NULL


ABSENT = Segment(Hl7Segment(), Grammar("|", "^", "~", "\\", "&", "ascii"))


class Message(NamedTuple):
    header: Segment
    segments: list[Segment]
    # Whether some of its bytes are not of its character set.
    is_garbled: bool


def split(lines: Iterable[bytes]) -> Iterator[bytes]:
    """Yields each message of a file or a batch, with CR between its lines. Text before the first is yielded too."""
    held: list[bytes] = []
    # An editor that wrote this mark has saved the whole file as UTF-8, whatever MSH-18 says.
    mark = b""
    for whole in lines:
        for part in _WITHIN_A_LINE.split(whole) if whole.find(b"MSH|^", 4) > 0 else (whole,):
            if (line := part.lstrip(_PADDING)).startswith(codecs.BOM_UTF8):
                mark, line = codecs.BOM_UTF8, line.removeprefix(codecs.BOM_UTF8).lstrip(_PADDING)
            if _HEADER.match(line):
                yield from [b"\r".join(held)] if held else []
                held = [mark + line.rstrip(_PADDING)]
            elif line and not _BATCH_SEGMENT.match(line):
                held.append(line.rstrip(_PADDING))
    yield from [b"\r".join(held)] if held else []


def header_of(raw: bytes) -> Segment:
    """The MSH of a message that may be unreadable, for its acknowledgement. It is empty if there is none."""
    return _header(raw[:LONGEST_HEADER].removeprefix(codecs.BOM_UTF8).partition(b"\r")[0])


@lru_cache(maxsize=1)
def _header(first_line: bytes) -> Segment:
    try:
        parser, line = _parser_for(first_line.decode("latin-1"))
    except Refused:
        return ABSENT
    return Segment(parser.parse_segment(line), _grammar(parser, "latin-1"))


def parse(raw: bytes, usual_encoding: str) -> Message:
    """`raw` is a message from `split`. `usual_encoding` is that of one which declares none."""
    declared = re.sub(r"[\W_]", "", header_of(raw).text(18).upper())
    if raw.startswith(codecs.BOM_UTF8):
        encoding = "utf-8-sig"
    elif not (encoding := usual_encoding if declared in UNDECLARED else CHARACTER_SETS.get(declared, "")):
        raise Refused("the character set in MSH-18 is not known")
    text = raw.decode(encoding, "replace").replace("\0", GARBLED)
    first, *lines = text.split("\r", MOST_SEGMENTS)
    if len(lines) == MOST_SEGMENTS:
        raise Refused(f"it has more than {MOST_SEGMENTS:,} segments")
    parser, first = _parser_for(first)
    grammar = _grammar(parser, encoding)
    try:
        parsed = parser.parse_message("\r".join([first, *_joined(lines, grammar.field), ""]))
    except Hl7Exception:
        raise Refused("a segment is malformed") from None
    header, *segments = (Segment(segment, grammar) for segment in parsed)
    bar = re.escape(grammar.field)
    if len(re.findall(rf"(?i)OBX{bar}\d*{bar}\w{{0,3}}{bar}", text)) > sum(s.name == "OBX" for s in segments):
        raise Refused("an OBX does not begin a line of its own")
    return Message(header, segments, GARBLED in text)


def _parser_for(first_line: str) -> tuple[Hl7Parser, str]:
    """Also returns the line without the fifth encoding character of version 2.7, which the parser does not take."""
    parts = first_line.split(first_line[3:4] or "|", 2)
    if len(parts) < 3 or parts[0] != "MSH" or len(parts[1]) not in (4, 5) or len(set(first_line[3:8])) < 5:
        raise Refused("it does not begin with an MSH segment and its delimiters")
    parser, line = Hl7Parser(), first_line[3].join([parts[0], parts[1][:4], parts[2]])
    parser.sniff_out_grammar_from_msh_definition(line)
    return parser, line


def _grammar(parser: Hl7Parser, encoding: str) -> Grammar:
    marks = parser.component_separator, parser.repetition_separator, parser.escape_character
    return Grammar(parser.field_separator, *marks, parser.subcomponent_separator, encoding)


def _joined(lines: list[str], bar: str) -> list[str]:
    """A line that begins no segment goes on with the last, as does an ADD segment."""
    segments: list[list[str]] = []
    for line in lines:
        is_segment = _SEGMENT_NAME.match(line) and line[3:4] in (bar, "")
        if is_segment and not (line.startswith("ADD") and segments):
            segments.append([line if line[3:] else line + bar])
        elif segments:
            # A space would cut a number in two, and only a note needs one.
            space = " " if segments[-1][0].startswith("NTE") else ""
            segments[-1].append(line[4:] if is_segment else space + line)
    return list(map("".join, segments))
