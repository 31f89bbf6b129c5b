"""JSON as calls and HL7 v2 messages are stored: deflated against a dictionary of the services' usual words."""

import zlib
from importlib.resources import files
from typing import Any

import msgspec

# Stored rows depend on every byte of this file. To change it, add a second one with a first byte of its own.
_FIRST_BYTE, _DICTIONARY = b"\x01", (files("labcue.services") / "usual-words-1.txt").read_bytes()
_RAW_DEFLATE = -15
SMALL, FAST = 6, 2
# Copying one is faster than reading the dictionary anew.
_PRIMED = {level: zlib.compressobj(level, wbits=_RAW_DEFLATE, zdict=_DICTIONARY) for level in (SMALL, FAST)}


def pack(value: object, level: int = SMALL) -> bytes:
    packer = _PRIMED[level].copy()
    return _FIRST_BYTE + packer.compress(msgspec.json.encode(value)) + packer.flush()


def unpack(packed: bytes, kind: Any = Any) -> Any:
    return msgspec.json.decode(zlib.decompressobj(_RAW_DEFLATE, _DICTIONARY).decompress(packed[1:]), type=kind)
