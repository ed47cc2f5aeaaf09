"""Revaluation experiments."""
