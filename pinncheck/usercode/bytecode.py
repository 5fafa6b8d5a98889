"""What a function does and names, read from the code that will run, whatever its file now says."""

from dis import get_instructions
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple


class Code(NamedTuple):
    instructions: str
    """Without line numbers or docstrings, which change no number."""
    globals: list[str]
    imports: list[tuple[str, Any, int]]
    """The name, members and level of each import statement."""


@lru_cache(maxsize=4096)
def read_code(code: CodeType) -> Code:
    """Of a function and those defined inside it."""
    text, names, imports, constants = [], set(), [], list[Any]()
    for step in get_instructions(code):
        value = step.argval
        if isinstance(value, CodeType):
            inner = read_code(value)
            value = inner.instructions
            names.update(inner.globals)
            imports += inner.imports
        elif step.opname.endswith(("_GLOBAL", "LOAD_NAME")):
            names.add(value)
        elif step.opname == "IMPORT_NAME":
            imports.append((value, constants[-1], constants[-2]))
        elif step.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            constants.append(value)
        elif step.opname == "KW_NAMES":
            value = code.co_consts[step.arg or 0]
        shown = sorted(map(ascii, value)) if isinstance(value, frozenset) else value
        text.append(f"{step.opname} {shown!a}")
    return Code(";".join(text), sorted(names), imports)
