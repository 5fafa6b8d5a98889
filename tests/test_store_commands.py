import io
import json
import os
import re
import shutil
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
import pytest
from test_nothing_lost import ADAM, a_moment
from tiny import UNCOMPILED, trained

from pinncheck.runs import Store, stored
from pinncheck.runs.transfer import MANIFEST
from pinncheck.training import Machine
from pinncheck.training.checkpoint import Checkpoint, OutOfTime
from pinncheck.trials.contract import same_weights

(RELEASED,) = (Path(__file__).parent / "data").glob("*.npz")
"""A run as version 0.1 stored it."""
STARTED = replace(ADAM, seed=1)


class Elsewhere(Machine):
    def environment(self):
        return super().environment() | {"processor": "another"}


ELSEWHERE = Elsewhere(compile=False)


@pytest.fixture
def store(pinncheck):
    """Runs `pinncheck store ... --json`, and returns its value."""

    def run(*arguments):
        status, output, errors = pinncheck("store", *map(str, arguments), "--json")
        assert status == 0, errors
        return json.loads(output)

    return run


def fill(folder, machine=UNCOMPILED, steps=1):
    """One finished run and one that has only begun. Returns their keys."""
    Store(folder).run(ADAM, machine)
    for _ in range(steps):
        with pytest.raises(OutOfTime):
            a_moment(folder).run(STARTED, machine)
    return [Store(folder).path(spec, machine).stem for spec in (ADAM, STARTED)]


def contents(folder):
    files = (file for file in folder.rglob("*") if file.is_file() and file.suffix != ".lock")
    return {file: file.read_bytes() for file in files}


@pytest.fixture
def exported(store, tmp_path, monkeypatch):
    """An export from another environment's store."""
    with monkeypatch.context() as patch:
        patch.setenv("PINNCHECK_CACHE", str(tmp_path / "there"))
        fill(tmp_path / "there" / "runs", ELSEWHERE, steps=3)
        shutil.copy(RELEASED, tmp_path / "there" / "runs")
        assert len(store("export", "there.zip")["exported"]) == 3
    return tmp_path / "there.zip"


def test_list_and_show_tell_each_runs_state(store, pinncheck, empty_store):
    assert (store("list"), store("prune", "--yes")["files"], empty_store.exists()) == (
        [],
        [],
        False,
    )
    done, begun = fill(empty_store)
    shutil.copy(RELEASED, empty_store)
    (empty_store / f"{'0' * 32}.npz").write_bytes(b"PK")
    assert {row["key"]: (row["state"], row["outdated"]) for row in store("list")} == {
        done: ("finished", False),
        begun: ("unfinished", False),
        RELEASED.stem: ("finished", True),
        "0" * 32: ("damaged", False),
    }
    with Store().lock(begun):
        assert store("show", begun)["state"] == "training"
    assert store("show", done[:9].upper())["rl2"] == trained(ADAM).record.rl2
    assert "convection:beta=2 MLP fp32" in pinncheck("store", "list")[1]
    assert str(empty_store / f"{done}.npz") in pinncheck("store", "show", done)[1]
    assert pinncheck("store", "show", "xyz")[0] == pinncheck("store", "show", "")[0] == 2


def test_a_run_of_the_released_version_opens_whole_after_a_merge(store, exported, empty_store):
    assert store("merge", exported)["outdated"] == [RELEASED.name]
    with np.load(RELEASED) as arrays:
        assert store("show", RELEASED.stem).items() >= json.loads(arrays["record"].item()).items()
        opened = stored.read_run(empty_store / "adopted" / RELEASED.name)
        assert (opened.weights == arrays["weights"]).all()


def test_another_environments_run_counts_only_once_it_is_merged(store, exported, empty_store):
    theirs = Store().run(ADAM, ELSEWHERE)
    assert Store().record(ADAM, UNCOMPILED) is None
    before = contents(empty_store)
    assert store("merge", exported)["kept"] == [Store().path(ADAM, ELSEWHERE).name]
    assert contents(empty_store).items() >= before.items()
    ours = Store().run(ADAM, UNCOMPILED)
    assert ours.record == theirs.record
    assert same_weights(ours, theirs)
    assert store("merge", exported)["added"] == []


@pytest.mark.parametrize(("own_steps", "resumed_at"), [(1, 4), (5, 6)])
def test_a_run_continues_from_the_furthest_checkpoint_and_says_where_it_began(
    store, exported, empty_store, own_steps, resumed_at
):
    fill(empty_store, steps=own_steps)
    store("merge", exported)
    steps = []
    record = Store().run(STARTED, UNCOMPILED, lambda done, *_: steps.append(done)).record
    assert steps[0] == resumed_at
    assert record.environment.get("earlier") == (
        [ELSEWHERE.environment()] if own_steps < 3 else None
    )
    assert not list(empty_store.rglob("*.checkpoint"))


def test_an_older_checkpoint_does_not_replace_a_newer_one(store, exported, empty_store):
    _, begun = fill(empty_store, ELSEWHERE, steps=5)
    assert f"{begun}.checkpoint" in store("merge", exported)["kept"]


def pickled():
    buffer = io.BytesIO()
    np.savez(buffer, record=np.array([Path()], dtype=object), starts=[0], weights=[[0]])
    return buffer.getvalue()


KEY = "a" * 32


@pytest.mark.parametrize(
    ("name", "content", "changes", "words"),
    [
        (f"../{KEY}.npz", RELEASED.read_bytes(), {}, "not the name of a run"),
        (f"{KEY}.npz/../../x", RELEASED.read_bytes(), {}, "not the name of a run"),
        (f"{KEY}.npz", RELEASED.read_bytes()[:-30], {}, "damaged"),
        (f"{KEY}.npz", RELEASED.read_bytes(), {"digest": "0"}, "damaged"),
        (f"{KEY}.npz", pickled(), {}, "allow_pickle"),
        (f"{KEY}.checkpoint", b"pinncheck checkpoint 1\n", {}, "damaged"),
        (f"{KEY}.npz", bytes(10**6), {"compression": ZIP_DEFLATED}, "oversized"),
        (f"{KEY}.npz", RELEASED.read_bytes(), {"format": 2}, "format 2"),
    ],
    ids=["above", "through", "cut", "digest", "pickle", "checkpoint", "oversized", "newer"],
)
def test_one_bad_member_refuses_the_whole_merge(
    pinncheck, exported, empty_store, name, content, changes, words
):
    digests = {name: changes.get("digest", sha256(content).hexdigest())}
    with ZipFile("bad.zip", "w", changes.get("compression", ZIP_STORED)) as archive:
        archive.writestr(name, content)
        archive.writestr(
            MANIFEST, json.dumps({"format": changes.get("format", 1), "sha256": digests})
        )
    status, output, errors = pinncheck("store", "merge", str(exported), "bad.zip")
    assert (status, output, empty_store.parent.exists()) == (2, "", False)
    assert "bad.zip" in errors
    assert words in errors


def test_other_files_are_neither_merged_nor_overwritten(pinncheck, empty_store):
    fill(empty_store)
    (notes := Path("notes.zip")).write_text("mine")
    for command, file in (
        ("merge", notes),
        ("merge", "none"),
        ("merge", RELEASED),
        ("export", notes),
    ):
        status, _, errors = pinncheck("store", command, str(file))
        assert (status, str(file) in errors) == (2, True)
    assert notes.read_text() == "mine"


def test_prune_only_says_until_told_and_takes_only_what_is_asked(store, empty_store):
    done, begun = fill(empty_store)
    shutil.copy(RELEASED, empty_store)
    theirs = {"notes.npz", f"{done}.npz.bak", f".{done}.npz.swp"}
    leftovers = {f".{done}.npz.123", f"{done}.checkpoint", f"{KEY}.npz"}
    for name in theirs | leftovers:
        (empty_store / name).write_text("x")
    before = contents(empty_store)

    def pruned(*arguments):
        return {Path(file).name for file in store("prune", *arguments)["files"]}

    assert pruned() == leftovers
    assert len(pruned("--older-than", 0)) == 6
    assert contents(empty_store) == before
    assert pruned("--yes") == leftovers
    assert pruned("--older-than", 1) == pruned("--outdated", "--unfinished") == set()
    os.utime(empty_store / f"{done}.npz", (0, 0))
    assert pruned("--older-than", 1) == pruned(done) == {f"{done}.npz"}
    assert pruned("--outdated") == {RELEASED.name}
    assert pruned("--unfinished") == {f"{begun}.checkpoint"}
    with Store().lock(begun):
        assert pruned("--older-than", 0, "--yes") == {f"{done}.npz", RELEASED.name}
    assert {file.name for file in contents(empty_store)} == theirs | {f"{begun}.checkpoint"}


def test_a_training_clears_what_its_killed_forerunner_half_wrote(empty_store):
    _, begun = fill(empty_store)
    (partial := empty_store / f".{begun}.checkpoint.123").touch()
    Store().run(STARTED, UNCOMPILED)
    assert not partial.exists()


def test_an_export_of_version_0_2_merges_and_its_checkpoint_opens_whole(store, empty_store):
    assert len(store("merge", RELEASED.with_name("export-0.2.zip"))["added"]) == 2
    assert sorted(row["state"] for row in store("list")) == ["finished", "unfinished"]
    (file,) = (empty_store / "adopted").glob("*.checkpoint")
    saved = Checkpoint(file).load()
    assert len(saved["objective"]["theta"]) == trained(ADAM).record.parameters
    assert saved["loop"]["done"] == 3


def test_a_narrow_terminal_lists_keys_that_tell_the_runs_apart(pinncheck, empty_store, monkeypatch):
    done, begun = fill(empty_store)
    twin = Store().path(ADAM, ELSEWHERE)
    shutil.copy(empty_store / f"{done}.npz", twin)
    monkeypatch.setenv("COLUMNS", "80")
    listed = set(re.findall(r"^[0-9a-f]\S{9,}", pinncheck("store", "list")[1], re.MULTILINE))
    assert listed == {done, twin.stem, begun[:10]}
