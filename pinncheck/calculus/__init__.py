"""Derivatives of a field, and the compiler that turns a loss into one graph."""

from pinncheck.calculus.jet import Derivative, Field, Jet, field_of

__all__ = ["Derivative", "Field", "Jet", "field_of"]
