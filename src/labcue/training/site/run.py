"""From a recipe and an open cohort to a folder with a bundle and its report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from labcue.json_object import Json
from labcue.model_store.bundle import save_bundle
from labcue.model_store.manifest import Manifest
from labcue.training.site.bundling import Outcome, bundled
from labcue.training.site.importance import importance
from labcue.training.site.recipe import Recipe
from labcue.training.site.training import without_absent
from labcue.training.validation.cautions import Finding
from labcue.training.validation.flow import Step
from labcue.training.validation.job import Findings, Run
from labcue.training.validation.report import write_report
from labcue.training.validation.sample import Sample
from labcue.training.validation.sections import Section

Method = Callable[[Recipe, Sample], tuple[Outcome, list[Section]]]
# Adds to a model card what is known of its data, and what other cohorts show.
Amendment = Callable[[Manifest, Outcome, list[Step]], Manifest]


def build(
    run: Run,
    recipe: Recipe,
    method: Method,
    folder: Path,
    *,
    title: str | None,
    seed: int,
    fits: bool = True,
    more: Json | None = None,
    amend: Amendment = lambda manifest, *_: manifest,
) -> Findings:
    question = replace(run.job.question, replays=False)
    found, sample, steps = run.rows(question)
    recipe, absent = without_absent(recipe, sample) if fits else (recipe, [])
    outcome, sections = method(recipe, sample)
    if absent:
        outcome.caveats.append(f"The model is blind to these, which hardly any patient had: {', '.join(absent)}.")
    manifest = amend(bundled(recipe, outcome, sample, steps, seed, fits=fits), outcome, steps)
    bundle = save_bundle(folder, manifest, outcome.onnx)

    if earlier := len(sample.rows) - len(outcome.judged.rows):
        patients = sample.patients() - outcome.judged.patients()
        steps = [*steps, Step("not judged", "the patient came before the split", earlier, patients)]
    rivals = tuple(
        name.removeprefix("baseline:") for name in outcome.judged.rows.columns if name.startswith("baseline:")
    )
    question = replace(question, baselines=rivals, cross_validated=outcome.validation if fits else None)
    # Without its own figures, which are those of this very run.
    question = replace(
        question, bundle=replace(bundle, manifest=bundle.manifest.model_copy(update={"performance": []}))
    )
    findings = run.findings(question, found, outcome.judged, steps)
    findings.metrics["verdict"]["findings"] += [
        Finding("caution", "Limits", text).as_json() for text in outcome.caveats
    ]
    if not more:
        sections = [*sections, importance(manifest, outcome, sample, seed)]
    write_report(findings.metrics | (more or {}), title, folder, sections)
    return findings._replace(is_of_a_new_bundle=True)
