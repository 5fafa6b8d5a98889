"""Optimizers: frozen settings, whose `run` takes one step each time the loop asks."""
