"""Four papers, run again on public data with the learners, figures and report of `train`."""
