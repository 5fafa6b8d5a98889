from typing import Annotated

import typer

from pinncheck.cli.options import Json, PrecisionName, ProblemText, ScaleName, print_json, spec_of


def bench(
    problem: ProblemText = "convection:beta=50",
    recipe: Annotated[str, typer.Option(help="mlp, ssm-noalign or ssm-align.")] = "ssm-align",
    scale: ScaleName = "desk",
    precision: PrecisionName = None,
    as_json: Json = False,
) -> None:
    """Time one loss and gradient beside the usual style: nested autograd.grad, then backward."""
    from pinncheck.bench import compare
    from pinncheck.report.progress import say, title
    from pinncheck.runs import machine_for

    spec, size = spec_of(problem, recipe, scale, precision)
    say(f"Compiling and timing {title(spec)}")
    result = compare(spec, machine_for(size))
    if as_json:
        print_json(result)
    else:
        low, high = result["ratio_range"]
        print(
            f"ours {1e3 * result['ours_seconds']:.3g} ms, usual style "
            f"{1e3 * result['usual_seconds']:.3g} ms: {result['ratio']:.1f}× "
            f"({low:.1f} to {high:.1f}); they agree to {result['gap']:.1g}"
        )
