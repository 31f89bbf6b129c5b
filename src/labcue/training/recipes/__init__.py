"""How each bundled model is trained and measured."""
