"""A user's model as a field, adapted so that the audit leaves no trace on it."""

import inspect
import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from copy import deepcopy
from dataclasses import dataclass
from importlib import import_module
from math import isfinite
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pinncheck import usercode
from pinncheck.errors import InputError, spelled

LAYOUTS = {
    "xt": "net(X), with columns (x, t)",
    "tx": "net(X), with columns (t, x)",
    "x,t": "net(x, t)",
    "t,x": "net(t, x)",
    "pina": "a PINA solver",
}


@dataclass
class Adapter:
    """Maps FP64 points `(N, 2)` to FP64 values `(N, 1)`, whatever the model takes and gives."""

    model: Callable[..., Any]
    layout: str
    window: tuple[int, float] | None
    undo: ExitStack

    def __post_init__(self) -> None:
        self.modules: dict[nn.Module, None] = {}
        self.roots: list[nn.Module] = []
        self.dtype, self.device = torch.float64, torch.device("cpu")
        self.gives_tensors = True

    def __call__(self, points: Tensor) -> Tensor:
        # Always with autograd, which a model may use inside, and on a copy, which it may scale.
        with torch.enable_grad():
            values = self._call(points.clone())
        return values if points.requires_grad else values.detach()

    def _call(self, z: Tensor) -> Tensor:
        if self.window:
            steps, dt = self.window
            z = z[:, None] + z.new_tensor([(0, j * dt) for j in range(steps)])
        z = z.to(self.device, self.dtype)
        if self.layout == "pina":
            values = self.model(import_module("pina").LabelTensor(z, ["x", "t"]))
        else:
            z = z.flip(-1) if self.layout.startswith("t") else z
            inputs = [a.contiguous() for a in z.split(1, -1)] if "," in self.layout else [z]
            values = self.model(*inputs)
        self.gives_tensors = isinstance(values, Tensor)
        if not isinstance(values, Tensor) and not hasattr(values, "__array__"):
            raise InputError(f"It returned a {type(values).__name__}, not a tensor or an array.")
        u = values.as_subclass(Tensor) if self.gives_tensors else torch.tensor(np.array(values))
        if u.shape != (expected := (*z.shape[:-1], 1)) or u.is_complex():
            raise InputError(
                f"For {len(z)} points it returned {u.dtype} of shape {tuple(u.shape)}, not real "
                f"values of shape {expected}. Mixing (N,) with (N, 1) broadcasts to (N, N), in a "
                "loss as well."
            )
        return (u[:, 0] if self.window else u).to("cpu", torch.float64)

    def adopt(self, root: nn.Module, _inputs: object = None) -> None:
        """Let a module work on copies of its buffers, and put all its attributes back later."""
        if root in self.modules:
            return
        self.roots.append(root)
        for module in root.modules():
            if module not in self.modules:
                self.modules[module] = None
                self.undo.callback(_reset, module, dict(vars(module)), module.training)
                for name, buffer in list(module.named_buffers(recurse=False)):
                    self.undo.callback(setattr, module, name, buffer)
                    setattr(module, name, buffer.clone())

    def parameters(self) -> dict[str, Tensor]:
        prefixes = [f"{type(root).__name__}." * (len(self.roots) > 1) for root in self.roots]
        return {
            prefix + name: weight
            for prefix, root in zip(prefixes, self.roots, strict=True)
            for name, weight in root.named_parameters()
            if weight.is_floating_point()
        }

    def main_dtype(self) -> torch.dtype:
        counts: Counter[torch.dtype] = Counter()
        for weight in self.parameters().values():
            counts[weight.dtype] += weight.numel()
        return max(counts, key=counts.__getitem__, default=torch.float64)

    def use_one_dtype(self) -> None:
        dtype = self.main_dtype()
        for weight in self.parameters().values():
            self.undo.callback(setattr, weight, "data", weight.data)
            weight.data = weight.data.to(dtype)

    def use_eval_mode(self) -> bool:
        """Whether that changed anything."""
        training = [module for module in self.modules if module.training]
        for module in training:
            module.training = False
        return bool(training)

    def start(self, points: Tensor) -> dict[str, torch.dtype]:
        """Find the dtype in which the model runs, and return those that its parameters have."""
        errors: list[Exception] = []

        def runs() -> bool:
            for dtype in dict.fromkeys([self.main_dtype(), torch.float32, torch.float64]):
                self.dtype = dtype
                self.device = next((w.device for w in self.parameters().values()), self.device)
                try:
                    self(points)
                except Exception as error:  # noqa: BLE001 - a user's model may raise anything
                    errors.append(error)
                else:
                    return True
            return False

        ran = runs()
        dtypes = {name: weight.dtype for name, weight in self.parameters().items()}
        if not ran:
            self.use_one_dtype()
            if not runs():
                cause = next((e for e in errors if isinstance(e, InputError)), errors[0])
                others = "; ".join(f"{name} is {call}" for name, call in LAYOUTS.items())
                raise InputError(
                    f"Calling the model as {LAYOUTS[self.layout]} failed. {usercode.explain(cause)}"
                    f"\nDeclare another call with --layout ({others}), and a sequence model's "
                    "times with --window STEPS DT."
                ) from cause
        return dtypes


def _reset(module: nn.Module, attributes: dict[str, Any], training: bool) -> None:
    vars(module).clear()
    vars(module).update(attributes)
    module.training = training


def require_callable(model: Any) -> Any:
    if not callable(model):
        hint = " Pass its .net." if hasattr(model, "net") else ""
        raise InputError(f"A {type(model).__name__} is not a module, a callable or a file.{hint}")
    return model


def reseed() -> None:
    random.seed(0)
    np.random.seed(0)
    torch.manual_seed(0)


@contextmanager
def random_state_kept() -> Iterator[None]:
    with ExitStack() as undo:
        undo.enter_context(torch.random.fork_rng(range(torch.cuda.device_count())))
        undo.callback(np.random.set_state, np.random.get_state())
        undo.callback(random.setstate, random.getstate())
        yield


@contextmanager
def adapted(model: Any, layout: str, window: tuple[int, float] | None) -> Iterator[Adapter]:
    """Afterwards the model and the global random states are as they were."""
    if window and not (window[0] >= 1 and isfinite(window[1])):
        raise InputError(f"A window is at least 1 step and a finite time step, not {window}.")
    with ExitStack() as undo:
        undo.enter_context(random_state_kept())
        field = Adapter(model, spelled("layout", layout.replace(" ", ""), LAYOUTS), window, undo)
        owner = model.__self__ if inspect.ismethod(model) else model
        for held in (owner, *getattr(owner, "__dict__", {}).values()):
            if isinstance(held, nn.Module):
                field.adopt(held)
        # A plain function shows which modules it uses only by calling them.
        undo.enter_context(nn.modules.module.register_module_forward_pre_hook(field.adopt))
        reseed()
        yield field


def with_weights(model: Any, path: Path | str) -> nn.Module:
    """A copy of `model` with a state dict's weights, in the dtypes that they were saved in."""
    if not isinstance(model, nn.Module):
        raise InputError(
            f"Weights go into a torch module, not into a {type(model).__name__}. "
            "Name the module, its class, or a function that makes it with no arguments."
        )
    try:
        state = torch.load(Path(path).expanduser(), map_location="cpu", weights_only=True)
    except UnpicklingError:
        raise InputError(
            f"{path} is not a plain state dict. Other pickled objects could run code, and are "
            "never loaded. Save the weights with torch.save(model.state_dict(), file)."
        ) from None
    except (OSError, EOFError, RuntimeError, ValueError, LookupError) as error:
        raise InputError(f"Cannot read {path}. {usercode.explain(error)}") from None
    with usercode.blamed(f"Loading {path}"):
        # DeepXDE and Lightning nest the weights, and wrappers put a prefix before every name.
        state = next(
            (state[k] for k in ("model_state_dict", "state_dict", "model") if k in state), state
        )
        wanted = model.state_dict()
        first = next(iter(wanted))
        prefixes = [name.removesuffix(first) for name in state if name.endswith(first)]
        prefix, *others = [p for p in prefixes if all(p + name in state for name in wanted)] or [""]
        if any(not state[p + name].equal(state[prefix + name]) for p in others for name in wanted):
            raise InputError(
                f"It has weights for this model under each of {[prefix, *others]}. Save one set."
            )
        own = {name.removeprefix(prefix): w for name, w in state.items() if name.startswith(prefix)}
        copy = deepcopy(model)
        copy.load_state_dict(own, assign=True)
    return copy
