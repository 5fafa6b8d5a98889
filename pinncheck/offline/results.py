"""The results file: a ZIP of one folder's records, steps and logs, with no weights."""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self
from zipfile import ZIP_DEFLATED, ZipFile

from pinncheck.files import atomically, write_atomically
from pinncheck.offline.steps import Step
from pinncheck.runs.archive import parse_committed
from pinncheck.runs.stored import is_zip_with, refused

MANIFEST, FORMAT = "pinncheck-results.json", 1
LONGEST_LOG = 2**19
"""Bytes. A longer log keeps its end, where the failure is."""
LARGEST = 2**28
"""Bytes, unpacked: fifty times the records of every full-size run."""
_STEM = r"\d{8}T\d{12}-[a-z]+"
_MEMBER = re.compile(
    rf"records/[\w-]+/seed\d+\.json|steps/{_STEM}\.json|logs/{_STEM}\.log", re.ASCII
)


@dataclass(frozen=True)
class Results:
    rehearsal: bool
    members: dict[str, bytes]

    @classmethod
    def of_folder(cls, folder: Path, rehearsal: bool) -> Self:
        names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*"))
        members = {name: (folder / name).read_bytes() for name in names if _MEMBER.fullmatch(name)}
        logs = {n: content[-LONGEST_LOG:] for n, content in members.items() if n.endswith(".log")}
        return cls(rehearsal, members | logs)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Refuses the file unless all of it is whole. Names are used only if they are ours."""
        with refused(f"Cannot read {path}"), ZipFile(path) as archive:
            if MANIFEST not in (names := archive.namelist()):
                raise ValueError("It was not made by `pinncheck offline run`.")
            if (size := sum(member.file_size for member in archive.infolist())) > LARGEST:
                raise ValueError(f"Its members are oversized: {size:,} bytes.")
            with refused(repr(MANIFEST)):
                manifest = json.loads(archive.read(MANIFEST))
            if manifest["format"] != FORMAT:
                raise ValueError(f"It is of format {manifest['format']}; pinncheck reads {FORMAT}.")
            if sorted(names) != sorted([MANIFEST, *manifest["members"]]):
                raise ValueError("Its files are not those that its manifest lists.")
            members = {name: _member(archive, name) for name in manifest["members"]}
            return cls(manifest["rehearsal"] is not False, members)

    def write(self, path: Path) -> None:
        manifest = {"format": FORMAT, "rehearsal": self.rehearsal, "members": list(self.members)}
        with atomically(path) as file, ZipFile(file, "w", ZIP_DEFLATED) as archive:
            archive.writestr(MANIFEST, json.dumps(manifest, indent=1))
            for name, content in self.members.items():
                archive.writestr(name, content)

    def unpack(self, folder: Path) -> None:
        for name, content in self.members.items():
            with refused(f"Cannot write to {folder}"):
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
            write_atomically(folder / name, content)

    @property
    def records(self) -> list[str]:
        return [name for name in self.members if name.startswith("records/")]

    @property
    def steps(self) -> list[Step]:
        """The oldest first."""
        return [Step.parse(self.members[n]) for n in sorted(self.members) if n.startswith("steps/")]

    def log(self, step: Step) -> str:
        return self.members.get(f"logs/{step.stem}.log", b"").decode(errors="replace")


def _member(archive: ZipFile, name: str) -> bytes:
    with refused(repr(name)):
        if not _MEMBER.fullmatch(name):
            raise ValueError("That is not the name of a record, a step or a log.")
        content = archive.read(name)
        if name.startswith("records/"):
            parse_committed(content)
        elif name.startswith("steps/") and name != f"steps/{Step.parse(content).stem}.json":
            raise ValueError("It describes another step.")
        return content


is_results = partial(is_zip_with, MANIFEST)
