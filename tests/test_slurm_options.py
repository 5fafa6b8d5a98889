"""What needs no cluster. tests/cluster_slurm.py runs on a real one."""

import pytest
import torch

from pinncheck.errors import InputError
from pinncheck.runs import slurm
from pinncheck.runs.slurm import Slurm


@pytest.mark.parametrize(
    ("given", "paper", "gpu"),
    [
        ([], False, False),
        ([], True, True),
        (["gpus=0"], True, False),
        (["gres=gpu:h100:1"], False, True),
        (["--gpus_per_node=1"], False, True),
    ],
)
def test_paper_runs_get_a_gpu_unless_the_options_say(given, paper, gpu):
    assert Slurm.parse(given, gpu=paper).gpu == gpu


def test_given_options_replace_the_defaults():
    options = Slurm.parse(["time=1-00:00", " mem-per-cpu = 2G", "exclusive"]).options
    assert options.items() >= {"time": "1-00:00", "mem-per-cpu": "2G", "exclusive": True}.items()
    assert "mem" not in options


@pytest.mark.parametrize(
    ("config", "sizes"), [(None, [1001, 499]), ("MaxArraySize = 700", [700, 700, 100])]
)
def test_arrays_stay_within_the_clusters_limit(monkeypatch, config, sizes):
    monkeypatch.setattr(slurm, "_ask", lambda *_: config)
    batches = slurm.arrays(list(range(1500)))
    assert list(map(len, batches)) == sizes
    assert [run for batch in batches for run in batch] == list(range(1500))


@pytest.mark.parametrize(("found", "words"), [(None, '".[slurm]"'), (True, "sbatch")])
def test_without_slurm_nothing_is_trained(pinncheck, monkeypatch, empty_store, found, words):
    monkeypatch.setattr(slurm, "find_spec", lambda _: found)
    monkeypatch.setenv("PATH", "")
    status, _, errors = pinncheck("remedy", "causal", "--slurm")
    assert (status, words in errors, empty_store.exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("time", "minutes"),
    [
        ("90", 90),
        ("30:01", 31),
        ("4:00:00", 240),
        ("1-2", 1560),
        ("1-2:30", 1590),
        ("0-0:10:00", 10),
        ("0", slurm.NO_LIMIT),
        ("UNLIMITED", slurm.NO_LIMIT),
    ],
)
def test_submitit_knows_how_long_a_job_may_take(monkeypatch, tmp_path, time, minutes):
    submitit = pytest.importorskip("submitit")
    monkeypatch.setattr(submitit.SlurmExecutor, "affinity", lambda _: 1)
    given = Slurm.parse([f"time={time}"]).executor(tmp_path).parameters
    assert (given["time"], given["additional_parameters"]["time"]) == (minutes, time)


def test_a_time_that_sbatch_would_not_read_is_refused():
    with pytest.raises(InputError, match="'4h'"):
        Slurm.parse(["time=4h"])


def test_gpu_jobs_are_not_sent_with_torchs_cpu_build(monkeypatch):
    monkeypatch.setattr(slurm, "find_spec", lambda _: True)
    monkeypatch.setattr(slurm.shutil, "which", lambda _: True)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: False)
    with pytest.raises(InputError, match=r"no CUDA.*pip install"):
        slurm.slurm_for("paper", True, None)
    assert not slurm.slurm_for("paper", True, ["gpus=0"]).gpu
