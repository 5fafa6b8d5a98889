"""Nested plain values and tensors as JSON and raw memory, so that reading them runs no code."""

from collections import Counter, OrderedDict
from typing import Any

import torch
from torch import Tensor

_SEQUENCES: dict[str, Any] = {k.__name__: k for k in (list, tuple, set, bytes, torch.Size)}
_MAPPINGS: dict[str, Any] = {k.__name__: k for k in (dict, OrderedDict, Counter)}
_DTYPES = {str(kind): kind for kind in vars(torch).values() if isinstance(kind, torch.dtype)}


class NotPacked(Exception):
    """One of the values was of a type that cannot be saved. Its name is the message."""


def pack(value: Any) -> tuple[Any, list[memoryview]]:
    """JSON values, and the blocks of memory that they point into. Views stay views."""
    blocks: dict[tuple[torch.device, int], tuple[int, Tensor]] = {}

    def tensor(given: Tensor) -> list[Any]:
        storage = given.untyped_storage()
        whole = torch.empty(0, dtype=torch.uint8, device=given.device).set_(storage)
        block, _ = blocks.setdefault((given.device, storage.data_ptr()), (len(blocks), whole))
        layout = [given.storage_offset(), list(given.shape), list(given.stride())]
        return [block, str(given.dtype), layout, given.requires_grad]

    def packed(item: Any) -> Any:
        name = type(item).__name__
        if item is None or type(item) in (bool, int, float, str):
            return item
        if isinstance(item, Tensor) and item.layout is torch.strided:
            return {"tensor": tensor(item)}
        if isinstance(item, torch.dtype):
            return {"dtype": str(item)}
        if _SEQUENCES.get(name) is type(item):
            return {name: [packed(each) for each in item]}
        if _MAPPINGS.get(name) is type(item):
            return {name: [[packed(key), packed(each)] for key, each in item.items()]}
        # Only a run that has to resume is stopped by this.
        return {"unknown": name}

    tree, wholes = packed(value), [whole for _, whole in blocks.values()]
    sizes = [[whole.device.type, len(whole)] for whole in wholes]
    return {"blocks": sizes, "value": tree}, [whole.cpu().numpy().data for whole in wholes]


def unpack(packed: Any, memory: memoryview) -> Any:
    """Undo `pack`, given its blocks end to end."""
    if sum(size for _, size in packed["blocks"]) != len(memory):
        raise ValueError("The blocks are not of the sizes declared.")
    blocks, start = [], 0
    for device, size in packed["blocks"]:
        whole = torch.empty(size, dtype=torch.uint8)
        whole.numpy().data[:] = memory[start : (start := start + size)]
        blocks.append(whole.to(device))

    def tensor(block: int, dtype: str, layout: list[Any], requires_grad: bool) -> Tensor:
        (offset, shape, stride), whole = layout, blocks[block]
        flat = whole.new_empty(0, dtype=_DTYPES[dtype]).set_(whole.untyped_storage())
        return flat.as_strided(shape, stride, offset).detach().requires_grad_(requires_grad)

    def unpacked(item: Any) -> Any:
        if not isinstance(item, dict):
            return item
        ((name, content),) = item.items()
        if name == "tensor":
            return tensor(*content)
        if name == "dtype":
            return _DTYPES[content]
        if name in _SEQUENCES:
            return _SEQUENCES[name](map(unpacked, content))
        if name in _MAPPINGS:
            return _MAPPINGS[name]({unpacked(key): unpacked(each) for key, each in content})
        raise NotPacked(content)

    return unpacked(packed["value"])
