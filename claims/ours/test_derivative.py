"""Does alignment fix a failure of PINNs, or a wrong derivative?"""

from dataclasses import replace

from protocols import unless_cut_off

from pinncheck.judging.rules import gains_nothing, recovers
from pinncheck.problems import Convection
from pinncheck.recipes import recipe_spec
from pinncheck.runs import Study
from pinncheck.testing import claim, judge, trained


def crossed(scale, beta):
    """The paper's two SSM arms, unchanged, under each convention."""
    arms = {}
    for derivative in ("summed", "true"):
        for name, recipe in (("unaligned", "ssm-noalign"), ("aligned", "ssm-align")):
            spec = recipe_spec(recipe, Convection(beta), scale)
            model = replace(spec.model, derivative=derivative)
            arms[f"{derivative} {name}"] = replace(spec, model=model)
    return unless_cut_off(Study(scale, arms, seeds=10, variant=f"beta{beta}"))


@claim("ours.alignment.derivative", "Ours, on Paper Table 3", "training")
@trained(*(crossed(scale, beta) for scale in ("desk", "paper") for beta in (20, 50)))
def test_alignment_repairs_the_summed_derivative(runs):
    """What alignment repairs is the summed derivative: the true one does as well without it."""
    failing = runs["summed unaligned"]
    judge(
        {
            "summed: alignment recovers seeds": recovers(failing, runs["summed aligned"]),
            "the true derivative alone recovers seeds": recovers(failing, runs["true unaligned"]),
            "true: alignment adds no success": gains_nothing(
                runs["true unaligned"], runs["true aligned"]
            ),
        }
    )
