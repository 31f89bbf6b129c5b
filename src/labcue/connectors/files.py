"""FHIR files: Bundles, single resources and NDJSON, gzipped or not, and folders of those."""

import codecs
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import msgspec

from labcue.connectors.fhir import decoding, views
from labcue.connectors.fhir.bundles import Document, document_of
from labcue.connectors.fhir.outcomes import withheld
from labcue.connectors.packed import opened
from labcue.errors import InputError

LINE_BY_LINE = (".ndjson", ".jsonl")
HL7 = ".hl7"
SUFFIXES = (".json", *LINE_BY_LINE, HL7)
# The size limit for one JSON file or one NDJSON line, in unpacked bytes.
LARGEST = 512 * 2**20
COMPRESSION_RATIOS = {".gz": 15, ".parquet": 5, ".xlsx": 2, ".xlsm": 2, ".ods": 2}
# This file marks a folder that `labcue export` has not finished.
UNFINISHED = ".export-unfinished.json"


class NotFhir(InputError):
    """JSON of another kind, such as the manifest or the log of a bulk export."""


def list_files(inputs: Iterable[Path]) -> list[Path]:
    """Lists the input files. A folder is searched at any depth for FHIR and HL7 v2 files, skipping hidden ones."""
    files = []
    for path in inputs:
        if path.is_dir():
            found = [file for file in sorted(path.rglob("*")) if _is_listed(file, path)]
            if unfinished := next(path.rglob(UNFINISHED), None):
                raise InputError(f"{unfinished.parent} holds part of an export; run `labcue export` again to finish it")
            if not found:
                raise InputError(f"{path} holds no {', '.join(SUFFIXES)} file, gzipped or not; a table must be named")
            files += found
        elif not path.exists():
            raise InputError(f"{path} does not exist")
        elif suffix(path) not in SUFFIXES:
            raise InputError(
                f"{path}: the name must end in {', '.join(SUFFIXES)}, .csv, .xlsx or .parquet; text may add .gz"
            )
        else:
            files.append(path)
    return files


def read_file(
    path: Path, start: int = 0, end: int | None = None, skips: Callable[[object], bool] = lambda _: False
) -> Iterator[Document]:
    """Yields a file's documents. In NDJSON, only lines that begin at or after byte `start` and before `end` count."""
    try:
        with opened(path) as stream:
            if suffix(path) not in LINE_BY_LINE:
                yield from filter(None, [_document(stream.read(LARGEST + 1), skips, path, None)])
                return
            at = stream.seek(start - 1) + len(stream.readline()) if start else 0
            for line in iter(partial(stream.readline, LARGEST + 1), b""):
                if end and at >= end:
                    return
                if document := _document(line, skips, path, at):
                    yield document
                at += len(line)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def can_be_split(path: Path) -> bool:
    return path.suffix.lower() in LINE_BY_LINE


def unpacked_size(path: Path) -> int:
    """Estimates a file's unpacked size, for dividing the work."""
    return path.stat().st_size * COMPRESSION_RATIOS.get(path.suffix.lower(), 1)


def _document(raw: bytes, skips: Callable[[object], bool], path: Path, at: int | None) -> Document | None:
    if len(raw) > LARGEST:
        raise InputError(f"{_where(path, at)} is larger than {LARGEST >> 20} MB; export it as NDJSON")
    try:
        if skips(resource := decoding.decode(raw.removeprefix(codecs.BOM_UTF8))):
            return None
        document = document_of(resource)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        if at is not None and not raw.removeprefix(codecs.BOM_UTF8).strip():
            return None
        hint = "; one resource a line needs a name that ends in .ndjson" if "trailing characters" in str(error) else ""
        raise InputError(f"{_where(path, at)} is not JSON in UTF-8: {error}{hint}") from None
    except RecursionError:
        raise InputError(f"{_where(path, at)} is nested too deeply") from None
    if isinstance(resource, views.Observation):
        return document
    if document.bundle is None and any(item.resource is None for item in document.items):
        raise NotFhir(f"{_where(path, at)} is not a FHIR resource: it has no valid resourceType")
    if isinstance(resource, views.OperationOutcome) and resource.is_notice:
        return None
    if document.reports_failure or withheld(document):
        raise InputError(f"{_where(path, at)} holds a server's error or a broken Bundle, so its data may be incomplete")
    return document


def _where(path: Path, at: int | None) -> str:
    """Names the file and line for an error. Lines are counted here, since a worker knows only its byte offset."""
    if at is None:
        return str(path)
    with opened(path) as stream:
        before = sum(stream.read(min(2**20, at - done)).count(b"\n") for done in range(0, at, 2**20))
    return f"{path}, line {before + 1}"


def suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_listed(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return suffix(file) in SUFFIXES and not hidden and file.is_file()
