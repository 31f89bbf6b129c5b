"""Learners behind one interface: each fits a score, and draws it into a graph."""
