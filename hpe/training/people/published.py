"""Fetch and read the published weights that training starts from."""

import json
import os
import struct
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from hpe.schemas.errors import ModelError

BACKBONE = "timm/mobilenetv3_large_100.ra_in1k"


def download(repository: str) -> Path:
    """Return a model's file from the Hugging Face hub, or from its local cache."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    try:
        return Path(hf_hub_download(repository, "model.safetensors"))
    except Exception as error:  # the hub's errors share no narrower base class
        raise ModelError(f"{repository} cannot be fetched from Hugging Face: {error}") from error


def read_safetensors(path: Path) -> dict[str, Tensor]:
    """Return the float32 tensors of a file: a header's length, a JSON header, then the data."""
    try:
        content = path.read_bytes()
        start = 8 + struct.unpack_from("<Q", content)[0]
        tensors = {}
        for name, entry in json.loads(content[8:start]).items():
            if entry.get("dtype") == "F32":
                first, last = entry["data_offsets"]
                values = np.frombuffer(content, "<f4", (last - first) // 4, start + first)
                tensors[name] = torch.tensor(values).reshape(entry["shape"])
    except (OSError, ValueError, KeyError, struct.error) as error:
        raise ModelError(f"{path} cannot be read as a safetensors file: {error}") from error
    return tensors
