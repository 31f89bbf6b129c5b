"""Getting one patient's chart from a prefetch or a FHIR server, for hooks and surveillance alike."""
