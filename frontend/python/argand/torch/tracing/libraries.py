"""Keeps PyTorch from picking a library's kernel, so that it spells the operation out."""

from contextlib import ExitStack

import torch

_cuda, _mha = torch.backends.cuda, torch.backends.mha
# How to read each switch, how to set it, and where a trace needs it.
_SWITCHES = (
    (torch._C._get_cudnn_enabled, torch._C._set_cudnn_enabled, False),
    (torch._C._get_mkldnn_enabled, torch._C._set_mkldnn_enabled, False),
    (_mha.get_fastpath_enabled, _mha.set_fastpath_enabled, False),
    (_cuda.flash_sdp_enabled, _cuda.enable_flash_sdp, False),
    (_cuda.mem_efficient_sdp_enabled, _cuda.enable_mem_efficient_sdp, False),
    (_cuda.cudnn_sdp_enabled, _cuda.enable_cudnn_sdp, False),
    (torch._C._get_overrideable_sdp_enabled, torch._C._set_sdp_use_overrideable, False),
    (_cuda.math_sdp_enabled, _cuda.enable_math_sdp, True),
)


def avoid_libraries() -> None:
    for _, set_switch, needed in _SWITCHES:
        set_switch(needed)


def avoid_libraries_until(undo: ExitStack) -> None:
    for get_switch, set_switch, _ in _SWITCHES:
        undo.callback(set_switch, get_switch())
    avoid_libraries()
