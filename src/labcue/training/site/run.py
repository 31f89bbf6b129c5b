"""From a recipe and an open cohort to a folder with a bundle and its report."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from labcue.model_store.bundle import save_bundle
from labcue.training.site.bundling import Outcome, bundled
from labcue.training.site.recipe import Recipe
from labcue.training.site.training import without_absent
from labcue.training.validation.flow import Step
from labcue.training.validation.job import Findings, Run
from labcue.training.validation.report import write_report
from labcue.training.validation.sample import Json, Sample
from labcue.training.validation.sections import Section

Method = Callable[[Recipe, Sample], tuple[Outcome, list[Section]]]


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
) -> Findings:
    question = replace(run.job.question, replays=False)
    found, sample, steps = run.rows(question)
    recipe, absent = without_absent(recipe, sample) if fits else (recipe, [])
    outcome, sections = method(recipe, sample)
    if absent:
        outcome.caveats.append(f"Left out, since hardly any patient had them: {', '.join(absent)}.")
        sections.append(Section("Inputs that were left out", outcome.caveats[-1]))
    bundle = save_bundle(folder, bundled(recipe, outcome, sample, steps, seed), outcome.onnx)

    if earlier := len(sample.rows) - len(outcome.judged.rows):
        patients = sample.patients() - outcome.judged.patients()
        steps = [*steps, Step("not judged", "the patient came before the split", earlier, patients)]
    question = replace(question, bundle=bundle, cross_validated=outcome.validation if fits else None)
    findings = run.findings(question, found, outcome.judged, steps)
    write_report(findings.metrics | (more or {}), title, folder, sections)
    return findings
