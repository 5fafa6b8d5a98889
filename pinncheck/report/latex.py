"""A trial's result as a LaTeX table, which needs only the booktabs package."""

import re
from pathlib import Path
from typing import Any, BinaryIO

from pinncheck.files import require_writable
from pinncheck.report.trial import label, method, number, rate, ratio

_HEAD = (
    r"% Needs \usepackage{booktabs}",
    r"\begin{table}",
    r"\centering\footnotesize\setlength{\tabcolsep}{3pt}",
)
_END = r"\end{table}"
_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
    | {"*": "{*}", "–": "--", "∞": r"$\infty$", "\n": " ", "\r": " "}
)


def escape(text: str) -> str:
    return text.translate(_ESCAPES)


def _figures(text: str) -> str:
    return re.sub(r"([\d.]+)e\+?(-?)0*(\d+)", r"$\1{\\cdot}10^{\2\3}$", escape(text))


def require_latex(path: Path) -> None:
    def is_one_table(file: BinaryIO) -> bool:
        """A document into which our table was pasted is the user's."""
        text = file.read().decode(errors="replace").replace("\r", "").strip()
        return text.startswith("\n".join(_HEAD)) and text.partition(_END)[1:] == (_END, "")

    require_writable(path, is_one_table, "a table")


def trial_latex(result: dict[str, Any]) -> str:
    rows, notes = [], []
    for case in result["cases"]:
        for arm, name in (("control", "control"), ("treatment", case["arm"])):
            cells = [rate(case[arm]), number(case[arm]["median"])]
            tests = [ratio(case), f"{case['p']:.2g}", case["verdict"]]
            cells += tests if arm == "treatment" else [""] * len(tests)
            heading = label(case) if arm == "control" else ""
            rows.append(" & ".join([escape(heading), escape(name), *map(_figures, cells)]) + r" \\")
        if case["rescaled"] and case["rescaled"]["explains_gain"]:
            notes.append(f"On {label(case)}, only multiplying the loss explains the gain.")
        notes += case["notes"]
    lines = [
        *_HEAD,
        rf"\caption{{{escape(' '.join([*method(result), *dict.fromkeys(notes)]))}}}",
        r"\begin{tabular}{lllllll}",
        r"\toprule",
        r"Case & Arm & Successes & Median error & Error ratio & $p$ & Verdict \\",
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
        _END,
    ]
    return "".join(f"{line}\n" for line in lines)
