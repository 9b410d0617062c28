"""Figures of a parton fit."""
