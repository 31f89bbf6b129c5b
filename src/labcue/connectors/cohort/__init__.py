"""A cohort of any size, split by patient so that each part fits in memory and can run anywhere."""
