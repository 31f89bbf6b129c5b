"""What a clinician reads: what, how sure, why, what next."""
