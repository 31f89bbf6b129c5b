"""The report on a running site: what labcue said, what people did about it, and whether its models still hold."""
