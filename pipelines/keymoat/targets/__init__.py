"""Builds a target by its recipe."""
