"""A stand-in for a GPU: tensors that say they are on CUDA, compute on the CPU, and keep CUDA's rules.

It finds mixed devices, waits for the host and graphs that replay stale values. It says nothing of real
kernels, memory or speed, and computes no gradients.
"""

import ctypes
from collections import Counter
from contextlib import ExitStack, contextmanager, nullcontext
from unittest.mock import patch

import torch
from torch import Tensor
from torch.autograd import DeviceType
from torch.utils._python_dispatch import TorchDispatchMode

aten = torch.ops.aten
CUDA, CPU = torch.device("cuda", 0), torch.device("cpu")
counts = Counter()  # Of "launches", "waits" (the host waits for the device), "recordings" and "replays".
_recording = None

_INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
# The places of the arguments that may stay on the CPU.
_ON_HOST = {
    aten.copy_: {0, 1},
    aten._pack_padded_sequence: {1},
    aten.lstm: {1},
    **{each: {1} for each in _INDEXING},
}


class OnDevice(Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, values):
        layout = values.shape, values.stride(), values.storage_offset()
        with torch.inference_mode(values.is_inference()):
            self = cls._make_wrapper_subclass(cls, *layout, dtype=values.dtype, device=CUDA)
        self.untyped_storage().held = values  # There it follows an assignment to `data`.
        return self

    @property
    def held(self):
        return self.untyped_storage().held

    @classmethod
    def __torch_dispatch__(cls, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})

    def __repr__(self):
        return f"OnDevice({self.held})"

    def tolist(self):
        return self.cpu().tolist()

    def backward(self):
        """Autograd would need a real device's streams."""


class _Factories(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls):
        return False  # Which would import it, for seconds.

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return _run(operator, args, kwargs or {})


def _leaves(tree):
    return [leaf for each in tree for leaf in _leaves(each)] if isinstance(tree, list | tuple) else [tree]


def _mapped(change, tree):
    return (
        type(tree)([_mapped(change, each) for each in tree])
        if isinstance(tree, list | tuple)
        else change(tree)
    )


def _tensors(*trees):
    return [each for each in _leaves(trees) if isinstance(each, Tensor)]


def _to_host(value):
    if isinstance(value, OnDevice):
        return value.held
    return CPU if isinstance(value, torch.device) else value


def _run(operator, args, kwargs):
    name, leaves = operator.overloadpacket, _leaves([args, *kwargs.values()])
    ours = {id(each.held): each for each in leaves if isinstance(each, OnDevice)}
    target = next((each.type for each in leaves if isinstance(each, torch.device)), None)
    if not ours and target != "cuda":
        return operator(*args, **kwargs)
    if name in (aten.to, aten.type_as):
        with _Factories():
            return operator.decompose(*args, **kwargs)
    _check(operator, args, kwargs, target)
    host_args, host_kwargs = _mapped(_to_host, args), {key: _to_host(each) for key, each in kwargs.items()}
    result = operator(*host_args, **host_kwargs)
    inputs = {each.untyped_storage().data_ptr() for each in _tensors(host_args, *host_kwargs.values())}
    fresh = [each for each in _tensors(result) if each.untyped_storage().data_ptr() not in inputs]
    if fresh or operator._schema.is_mutable:
        counts["launches"] += 1
        if _recording is not None:
            _recording.append((operator, host_args, host_kwargs, result))
    if target == "cpu" or (name is aten.copy_ and args[0].is_cpu):
        return result
    if name is aten._pack_padded_sequence:
        return OnDevice(result[0]), result[1]

    def to_device(value):
        if not isinstance(value, Tensor):
            return value
        return ours[id(value)] if id(value) in ours else OnDevice(value)

    return _mapped(to_device, result)


def _check(operator, args, kwargs, target):
    name = operator.overloadpacket
    on_host = [each for each in _tensors(args, *kwargs.values()) if each.is_cpu and each.ndim]
    allowed = {id(each) for place in _ON_HOST.get(name, ()) for each in _tensors(args[place])}
    if name is not aten._to_copy and any(id(each) not in allowed for each in on_host):
        raise RuntimeError(f"Expected all tensors to be on the same device, in {operator}")
    if name is aten._pack_padded_sequence and args[1].is_cuda:
        raise RuntimeError("'lengths' argument should be a 1D CPU int64 tensor")
    if name is aten.scaled_dot_product_attention:
        _check_attention(*args[:4])
    if name in _INDEXING:
        is_sized_by_data = any(each.dtype == torch.bool for each in _tensors(args[1]))
    else:
        is_sized_by_data = name in (aten.item, aten.is_nonzero, aten.nonzero_numpy) or bool(
            {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operator.tags}
        )
    crosses = on_host or target == "cpu" or (name is aten._to_copy and args[0].is_cpu)
    if crosses or is_sized_by_data:
        if _recording is not None:
            raise RuntimeError(f"Operation not permitted when stream is capturing: {operator}")
        counts["waits"] += 1


def _check_attention(query, key, value, mask=None):
    """What the fused kernels need. The unfused one takes many times the memory."""
    assert all(each.stride(-1) == 1 for each in _tensors(query, key, value, mask))
    if mask is not None:
        assert mask.dtype in (torch.bool, query.dtype)
        assert (mask.held if mask.dtype == torch.bool else mask.held != -torch.inf).any(-1).all()


def _tensor(data, *args, plain=torch.tensor, **kwargs):
    """The real one reads a list's device tensors without an operator."""
    return plain(
        _mapped(lambda each: each.item() if isinstance(each, OnDevice) else each, data), *args, **kwargs
    )


def _ctc_loss(log_probs, targets, frames, lengths, *args, plain=torch.ctc_loss):
    """The real one takes lengths from either device, but not beside a subclass of tensor."""
    return OnDevice(plain(log_probs.held, targets.held, frames.tolist(), lengths.tolist(), *args))


class _Guard(torch._C._acc.DeviceGuard):
    def type_(self):
        return DeviceType.CUDA


class _Stream:
    def wait_stream(self, other):
        """Work is done as soon as it is asked for."""


class _Graph:
    """Replays the same operators on the same memory, and none of the Python that chose them."""

    def replay(self):
        counts["replays"] += 1
        for operator, args, kwargs, result in self.work:
            for old, new in zip(_tensors(result), _tensors(operator(*args, **kwargs)), strict=True):
                old.copy_(new)


@contextmanager
def _record(graph, **settings):
    global _recording
    assert _recording is None, "Only one capture may be under way in a process"
    counts["recordings"] += 1
    _recording = graph.work = []
    try:
        yield
    finally:
        _recording = None


@contextmanager
def _guarded():
    """A CPU build has no guard for CUDA devices, and takes one from Python only under another name."""
    cuda, spare = int(DeviceType.CUDA), int(DeviceType.PrivateUse1)
    table = ctypes.c_void_p * (spare + 1)
    guards = table.in_dll(ctypes.CDLL("libc10.so"), "_ZN3c104impl26device_guard_impl_registryE")
    torch._C._acc.register_python_privateuseone_device_guard(guard := _Guard())
    guards[cuda], guards[spare] = guards[spare], None
    try:
        yield guard
    finally:
        guards[cuda] = None


@contextmanager
def plugged_in():
    """Inside, this thread has a GPU. Gives the `counts`."""
    cuda = patch.multiple(
        torch.cuda,
        _lazy_init=lambda: None,
        is_available=lambda: True,
        is_bf16_supported=lambda including_emulation=True: True,
        get_arch_list=lambda: ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120", "compute_120"],
        get_device_capability=lambda device=None: (8, 9),
        mem_get_info=lambda: (16 << 30, 16 << 30),
        Stream=_Stream,
        current_stream=_Stream,
        stream=nullcontext,
        CUDAGraph=_Graph,
        graph=_record,
    )
    functions = patch.multiple(torch, tensor=_tensor, ctc_loss=_ctc_loss)
    with _guarded(), cuda, functions, _Factories(), ExitStack() as undo:
        # `torch.tensor` then moves its data by an operator, and `Module.to` lets a parameter change class.
        for switch in (
            torch._C._set_only_lift_cpu_tensors,
            torch.__future__.set_overwrite_module_params_on_conversion,
        ):
            switch(True)
            undo.callback(switch, False)
        counts.clear()
        yield counts
