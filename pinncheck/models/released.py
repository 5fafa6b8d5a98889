"""Reading the weights that PINNMamba released."""

from pathlib import Path
from pickle import UnpicklingError

import torch

from pinncheck.errors import InputError
from pinncheck.models.ssm import SSM, SSMNetwork
from pinncheck.streams import Streams

_BLOCK = "encoder.layers.0"
_THEIR_NAMES = {
    "embed": "linear_emb",
    "gate": f"{_BLOCK}.z_proj",
    "gate_act": f"{_BLOCK}.act1",
    "project": f"{_BLOCK}.x_proj",
    "mix": f"{_BLOCK}.conv1d",
    "mix_act": f"{_BLOCK}.act2",
    "select": f"{_BLOCK}.ssm.deltaBC_layer",
    "step": f"{_BLOCK}.ssm.dt_proj_layer",
    "A_log": f"{_BLOCK}.ssm.A_log",
    "D": f"{_BLOCK}.ssm.D",
    "merge": f"{_BLOCK}.out_proj",
    "merge_act": "encoder.act",
    "head": "linear_out",
}


def load_pinnmamba(path: Path | str, *, skip_out_proj: bool = False) -> SSMNetwork:
    """The paper-size SSM with a PINNMamba state dict's weights, in FP64.

    The released convection weights were trained with the layer `out_proj` unused, and solve
    their problem only if it is skipped.
    """
    network = SSM().build(Streams(0)).requires_grad_(False)
    try:
        theirs = torch.load(path, map_location="cpu", weights_only=True)
        for name, weight in network.named_parameters():
            layer, dot, rest = name.partition(".")
            weight.copy_(theirs[_THEIR_NAMES[layer] + dot + rest].reshape(weight.shape))
    except (OSError, EOFError, UnpicklingError, RuntimeError, LookupError, TypeError) as error:
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise InputError(f"{path} is not a PINNMamba state dict. {cause}") from None
    if skip_out_proj:
        network.merge.weight.copy_(torch.eye(len(network.D)))
        network.merge.bias.zero_()
    return network
