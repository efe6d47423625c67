"""Pairs predictions with labels, in bounded state."""
