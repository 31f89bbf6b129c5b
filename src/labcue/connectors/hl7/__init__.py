"""HL7 v2 messages, turned into FHIR resources for the same readers."""
