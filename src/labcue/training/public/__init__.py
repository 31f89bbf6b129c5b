"""The public cohorts of the bundled models, and what their model cards say beyond a site's."""
