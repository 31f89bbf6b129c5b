"""The biomarker index: a sum of weighted powers of markers, found by search."""
