"""A site's own model: from a recipe and a cohort to a bundle and its report."""
