"""From measurements to verdicts. The plugin imports this, so it must not import torch."""
