"""FHIR files: Bundles, single resources and NDJSON, gzipped or not, and folders of those."""

import codecs
import gzip
import zlib
from collections.abc import Callable, Iterable, Iterator
from io import BufferedIOBase
from pathlib import Path

import msgspec

from labcue.connectors.fhir.bundles import Document, read_document
from labcue.errors import InputError

LINE_BY_LINE = (".ndjson", ".jsonl")
SUFFIXES = (".json", *LINE_BY_LINE)
# Of one Bundle or one line, unpacked.
LARGEST = 512 * 2**20


class NotFhir(InputError):
    """JSON of another kind, such as the manifest or the log of a bulk export."""


def list_files(inputs: Iterable[Path]) -> list[Path]:
    """A folder gives its FHIR files at any depth, hidden ones apart."""
    files = []
    for path in inputs:
        if path.is_dir():
            found = [file for file in sorted(path.rglob("*")) if _is_listed(file, path)]
            if not found:
                raise InputError(f"{path} holds no {', '.join(SUFFIXES)} file, gzipped or not")
            files += found
        elif not path.exists():
            raise InputError(f"{path} does not exist")
        elif _suffix(path) not in SUFFIXES:
            raise InputError(f"{path}: the name must end in {', '.join(SUFFIXES)}, with .gz if it is gzipped")
        else:
            files.append(path)
    return files


def read_file(path: Path, advance: Callable[[int], None] = lambda _: None) -> Iterator[Document]:
    """`advance` is told of the bytes on disk that have been read."""
    try:
        with path.open("rb") as disk:
            stream: BufferedIOBase = gzip.GzipFile(fileobj=disk) if path.suffix.lower() == ".gz" else disk
            if _suffix(path) in LINE_BY_LINE:
                done = 0
                for number, line in enumerate(iter(lambda: stream.readline(LARGEST + 1), b""), start=1):
                    if line.removeprefix(codecs.BOM_UTF8).strip():
                        yield _document(line, f"{path}, line {number}")
                    if number % 4096 == 0:
                        advance(disk.tell() - done)
                        done = disk.tell()
                advance(disk.tell() - done)
            else:
                yield _document(stream.read(LARGEST + 1), str(path))
                advance(disk.tell())
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{path} cannot be read: {error}") from None


def _document(raw: bytes, where: str) -> Document:
    if len(raw) > LARGEST:
        raise InputError(f"{where} is larger than {LARGEST >> 20} MB; export it as NDJSON")
    try:
        document = read_document(raw.removeprefix(codecs.BOM_UTF8))
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        hint = "; one resource a line needs a name that ends in .ndjson" if "trailing characters" in str(error) else ""
        raise InputError(f"{where} is not JSON in UTF-8: {error}{hint}") from None
    except RecursionError:
        raise InputError(f"{where} is nested too deeply") from None
    if document.bundle is None and any(item.resource is None for item in document.items):
        raise NotFhir(f"{where} is not a FHIR resource: it has no valid resourceType")
    if document.reports_failure:
        raise InputError(f"{where} holds a server's error or a broken Bundle, so its data may be incomplete")
    return document


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _is_listed(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return _suffix(file) in SUFFIXES and not hidden and file.is_file()
