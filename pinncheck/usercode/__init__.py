"""Users' own code: loading it, blaming it, and keeping track of what it holds and reads."""

from pinncheck.usercode.blame import blamed, explain, is_local, place_of
from pinncheck.usercode.loading import instance, load, load_file, made, names_a_file

__all__ = [
    "blamed",
    "explain",
    "instance",
    "is_local",
    "load",
    "load_file",
    "made",
    "names_a_file",
    "place_of",
]
