"""A bundle's program: install into a folder of its own, and become `pinncheck offline run`."""

import os
import subprocess
import sys
from hashlib import sha256
from importlib.metadata import distributions
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZipFile

# pip has to be there, and `packaging` need not be.
from pip._vendor.packaging.requirements import Requirement


def wheels_for(text, carried, lacking):
    """The carried wheels that a requirement takes. The machine's own packages come first."""
    wanted = Requirement(text)
    if wanted.marker and not wanted.marker.evaluate({"extra": ""}):
        return set()

    def suits(package):
        return wanted.specifier.contains(package.version, prereleases=True)

    own = next(iter(distributions(name=wanted.name)), None)
    if own and suits(own):
        return set()
    for wheel in carried:
        if any(map(suits, distributions(name=wanted.name, path=[str(wheel)]))):
            return with_its_needs(wheel, carried, lacking)
    lacking.add(f"{wanted} (it has {own.version})" if own else str(wanted))
    return set()


def with_its_needs(wheel, carried, lacking):
    (package,) = distributions(path=[str(wheel)])
    others = carried - {wheel}
    return {wheel}.union(*(wheels_for(text, others, lacking) for text in package.requires or ()))


def install(bundle, folder):
    with ZipFile(bundle) as archive:
        archive.extractall(folder)
    (ours,), lacking = folder.glob("wheels/pinncheck-*.whl"), set()
    wheels = with_its_needs(ours, set(folder.glob("wheels/*.whl")), lacking)
    if lacking:
        sys.exit(
            f"{sys.executable} lacks {', '.join(sorted(lacking))}, which the bundle does not "
            "carry. Run it with a Python that has them."
        )
    print("Installing", *sorted(wheel.name.partition("-")[0] for wheel in wheels), flush=True)
    pip = [sys.executable, "-m", "pip", "--isolated", "--disable-pip-version-check", "install"]
    options = ["-q", "--no-index", "--no-deps", "--no-compile", f"--target={folder}"]
    if subprocess.run([*pip, *options, *wheels]).returncode:
        sys.exit("pip could not install the bundle. Was it made for this Python, with --python?")


def main():
    bundle = Path(sys.argv[0])
    home = Path(os.environ.get("PINNCHECK_CACHE") or "~/.cache/pinncheck").expanduser() / "bundles"
    name = sha256(bundle.read_bytes() + sys.executable.encode()).hexdigest()[:16]
    if not (folder := home.absolute() / name).exists():
        home.mkdir(parents=True, exist_ok=True)
        # Moved into place when whole, so that a killed install is not taken for a finished one.
        with TemporaryDirectory(dir=home) as scratch:
            install(bundle, Path(scratch, name))
            Path(scratch, name).rename(folder)
    search = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, "-P", "-m", "pinncheck", "offline", "run", *sys.argv[1:]]
    os.execve(sys.executable, command, os.environ | {"PYTHONPATH": search})


if __name__ == "__main__":
    main()
