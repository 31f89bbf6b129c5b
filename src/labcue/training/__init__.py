"""From raw cohorts, through the Chart, to checked bundles. Needs the `train` extra."""
