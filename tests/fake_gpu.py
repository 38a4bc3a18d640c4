"""CPU tensors that pass for CUDA ones, and refuse to mix with the rest as those do.

torch's own fake tensors hold no values, so they cannot follow a detector through its sampling and suppression.
"""

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
MAY_MIX = {"__getitem__", "__setitem__", "copy_", "to", "type_as", "expand_as", "view_as", "reshape_as"}


def is_on_gpu(value):
    return getattr(value, "on_fake_gpu", False)


def placed(value, on_gpu=True):
    if isinstance(value, torch.Tensor):
        value.on_fake_gpu = on_gpu
    return value


def names_device(value):
    return isinstance(value, torch.device) or (isinstance(value, str) and value in ("cpu", "cuda", "cuda:0"))


class FakeGpu(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        options, name = options or {}, getattr(function, "__name__", "")
        given = tree_leaves((arguments, options))
        tensors = [value for value in given if isinstance(value, torch.Tensor)]
        on_gpu = any(map(is_on_gpu, tensors))
        if function == torch.Tensor.device.__get__:
            return CUDA if on_gpu else CPU
        if on_gpu and name == "numpy":
            raise RuntimeError("numpy() of a tensor on the GPU")
        on_cpu = [tensor for tensor in tensors if not is_on_gpu(tensor) and tensor.ndim]
        is_allowed = name in MAY_MIX and (name != "__getitem__" or is_on_gpu(arguments[0]))
        if on_gpu and on_cpu and not is_allowed:
            raise RuntimeError(f"{name}: tensors on two devices")
        devices = [torch.device(value) for value in given if names_device(value)]
        if devices or name == "cpu":
            on_gpu = bool(devices) and devices[0].type == "cuda"
            arguments, options = tree_map(lambda value: CPU if names_device(value) else value, (arguments, options))
        result = function(*arguments, **options)
        if name == "copy_":
            return result
        if tensors and result is tensors[0] and on_gpu != is_on_gpu(result):
            result = result.clone()
        for value in result if isinstance(result, tuple | list) else [result]:
            placed(value, on_gpu)
        return result
