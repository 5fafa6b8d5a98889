"""ConFIG (Liu, Chu and Thuerey), from the package conflictfree."""

from dataclasses import dataclass

from conflictfree.grad_operator import ConFIG_update_double  # pip install ".[examples]"

from pinncheck import Remedy


@dataclass(frozen=True)
class ConFIG(Remedy):
    """Take Adam's steps in a direction that lowers both the residual and the conditions."""

    def gradient(self, step, gradient):
        # One more evaluation gives both parts, since the control weighs the residual by 1.
        residual = step.gradient("residual")
        return ConFIG_update_double(residual, gradient - residual)
