"""How a bundle does on a site's own cohort: from charts and outcomes to a report."""
