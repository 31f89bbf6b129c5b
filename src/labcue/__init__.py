"""Clinical decision support from routine labs."""
