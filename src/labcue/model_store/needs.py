"""What a model reads from a chart: its inputs, and what its exclusions need."""

from labcue.clinical.chart import ENCOUNTERS, LOCATIONS
from labcue.clinical.inputs import INPUTS
from labcue.clinical.needs import Needs, merged
from labcue.clinical.populations import EXCLUSIONS
from labcue.model_store.manifest import InputSpec, Selection


def input_needs(selection: Selection) -> Needs:
    """An input is essential if the model requires it, or if it is a marker, which can raise the level by itself."""

    def needs(spec: InputSpec) -> Needs:
        wanted = INPUTS[spec.name].needs(spec.name, spec.max_age)
        if trend := selection.trends.get(spec.name):
            wanted = Needs.results(trend.analyte, within=selection.by_name[trend.analyte].max_age + trend.window)
        return wanted.as_essential() if spec.required or spec.marker or spec.name in selection.any_of else wanted

    return merged(map(needs, selection.inputs)) | (Needs.sections(ENCOUNTERS) if selection.at_home_only else Needs())


def model_needs(selection: Selection) -> Needs:
    needs = input_needs(selection) | merged(EXCLUSIONS[name].needs for name in selection.excluded)
    if "icu" in selection.excluded:
        # A result that was drawn in the ICU is not scored either.
        needs |= merged(Needs.sections(LOCATIONS, within=spec.max_age) for spec in selection.needed_results)
    return needs
