"""A bundle on disk: model.onnx and manifest.json, checked when they load."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from math import nan
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError

from labcue.errors import BundleError, describe
from labcue.model_store.manifest import FORMAT_VERSION, Manifest
from labcue.model_store.runtime import Graph

MODEL, MANIFEST = "model.onnx", "manifest.json"
LONGEST_OUTCOME = 100


class Validation(NamedTuple):
    """The result of a site's own validation of a bundle, which its cards quote."""

    auroc: float
    patients: int
    # The month of the validation, such as 2026-03.
    month: str
    caveat: str | None = None
    # As the site defined it.
    outcome: str | None = None


@dataclass(frozen=True)
class Bundle:
    manifest: Manifest
    graph: Graph
    path: Path
    validation: Validation | None = None
    # Set when a promoted bundle cannot be loaded, and this one only holds its place. Its graph is then never run.
    failure: str | None = None


def load_bundle(path: Path) -> Bundle:
    try:
        return parse_bundle((path / MANIFEST).read_bytes(), (path / MODEL).read_bytes(), path)
    except OSError as error:
        raise BundleError(f"{error.filename}: {error.strerror}") from None


def parse_bundle(text: bytes, onnx: bytes, path: Path) -> Bundle:
    try:
        document = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise BundleError(f"{path / MANIFEST} is not JSON: {error}") from None
    version = document.get("format_version") if isinstance(document, dict) else None
    if version != FORMAT_VERSION:
        raise BundleError(f"{path} has format version {version}; this labcue reads version {FORMAT_VERSION}")
    if document.get("checksum") != checksum(onnx, document):
        raise BundleError(f"{path} fails its checksum: {MODEL} or {MANIFEST} changed after training")
    try:
        manifest = Manifest.model_validate(document)
    except ValidationError as error:
        raise BundleError(f"{path / MANIFEST}: {describe(error)}") from None
    return Bundle(manifest, _checked_graph(onnx, manifest, path), path)


def save_bundle(path: Path, manifest: Manifest, onnx: bytes) -> Bundle:
    """Writes the bundle to a new folder, either completely or not at all."""
    require_free(path)
    document = manifest.model_dump(mode="json", exclude_none=True)
    document["checksum"] = checksum(onnx, document)
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        draft = Path(scratch) / "bundle"
        draft.mkdir()
        (draft / MODEL).write_bytes(onnx)
        (draft / MANIFEST).write_text(json.dumps(document, indent=1) + "\n", "utf-8")
        load_bundle(draft)
        draft.replace(path)
    return load_bundle(path)


def require_free(path: Path) -> None:
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise BundleError(f"{path} is already there; a bundle is written to a new or empty folder")


def checksum(onnx: bytes, document: dict[str, Any]) -> str:
    """Hashes the model and the manifest's parsed content. Its bytes would not do: git may change line endings."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    canonical = json.dumps(content, sort_keys=True, separators=(",", ":"))
    return f"sha256:{hashlib.sha256(onnx + canonical.encode()).hexdigest()}"


def _checked_graph(onnx: bytes, manifest: Manifest, path: Path) -> Graph:
    rows = [[nan if value is None else value for value in vector.inputs] for vector in manifest.test_vectors]
    try:
        graph = Graph(onnx)
        risks = graph.predict(rows)
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise BundleError(f"{path / MODEL} does not run: {error}") from error
    pairs = zip(risks, manifest.test_vectors, strict=True)
    if not all(abs(risk - vector.risk) <= 1e-7 + 1e-3 * vector.risk for risk, vector in pairs):
        raise BundleError(f"{path / MODEL} does not reproduce its test vectors")
    return graph
