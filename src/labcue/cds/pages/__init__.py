"""The worklist and the patient page, behind a sign-in."""
