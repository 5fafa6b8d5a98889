"""Studying a field or a network without training it: losses, bounds, kernels, classical solvers."""
