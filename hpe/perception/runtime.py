"""ONNX Runtime sessions that keep to one core and send nothing anywhere."""

import os
from functools import cache
from pathlib import Path
from typing import Any

from hpe.schemas.errors import ModelError

CPU = "CPUExecutionProvider"


def imported() -> Any:
    # The Linux wheel reports usage unless this is set before its first import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


@cache
def _share_an_arena() -> None:
    """With an arena each, every network keeps its largest need. With none, the heap fragments."""
    ort = imported()
    memory = ort.OrtMemoryInfo(
        "Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"arena_extend_strategy": 1}))


def open_network(path: Path, provider: str = CPU) -> Any:
    onnxruntime = imported()
    if not path.is_file():
        raise ModelError(f"The model file {path} does not exist.")
    available = onnxruntime.get_available_providers()
    if provider not in available:
        raise ModelError(
            f"This ONNX Runtime has no execution provider {provider!r}. "
            f"It has: {', '.join(available)}."
        )
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 3
    _share_an_arena()
    options.add_session_config_entry("session.use_env_allocators", "1")
    try:
        session = onnxruntime.InferenceSession(str(path), options, providers=[provider])
    except Exception as error:  # ONNX Runtime's errors share no narrower base class
        raise ModelError(f"The model file {path} cannot be loaded: {error}") from error
    if provider not in session.get_providers():
        raise ModelError(f"ONNX Runtime could not start the execution provider {provider!r}.")
    session.disable_fallback()  # or a provider that fails in a run gives way to the CPU
    return session
