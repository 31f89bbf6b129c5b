"""Surveillance: polling the lab feed, keeping alerts, and delivering them."""
