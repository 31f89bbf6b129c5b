"""FHIR R4 resources to Charts."""
