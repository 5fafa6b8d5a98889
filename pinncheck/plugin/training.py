"""The options that say where, and for how long, a session trains."""

from time import time
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from pinncheck.runs import Store
    from pinncheck.runs.slurm import Slurm
    from pinncheck.runs.study import Scale

_ENDS = "pinncheck_ends"


def add_options(parser: pytest.Parser) -> None:
    add = parser.getgroup("pinncheck").addoption
    add("--time-limit", type=float, metavar="SECONDS", help="then save the trainings and stop them")
    add("--slurm", action="store_true", help="train the missing runs as a Slurm job array")
    add("--sbatch", action="append", metavar="NAME=VALUE", help="an sbatch option; implies --slurm")


class Training:
    def __init__(self, config: pytest.Config) -> None:
        option = self.option = config.option
        limit = float("inf") if option.time_limit is None else option.time_limit
        if not limit >= 0:
            raise pytest.UsageError(f"--time-limit must be 0 or more seconds, not {limit}.")
        self.on_slurm = bool(option.slurm or option.sbatch)
        if self.on_slurm and getattr(option, "numprocesses", None):
            raise pytest.UsageError("With --slurm the cluster does the training. Leave out -n.")
        # One moment for all workers, also for one that replaces a dead one.
        self.ends = getattr(config, "workerinput", {}).get(_ENDS, time() + limit)

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput[_ENDS] = self.ends

    def store(self) -> "Store":
        from pinncheck.runs import Store

        return Store(time_limit=max(0, self.ends - time()))

    def slurm(self, scale: "Scale") -> "Slurm | None":
        from pinncheck.runs.slurm import slurm_for

        return slurm_for(scale, self.option.slurm, self.option.sbatch)


def training_of(config: pytest.Config) -> Training:
    plugin = config.pluginmanager.get_plugin("pinncheck-training")
    assert isinstance(plugin, Training)
    return plugin
