"""The packages that a default install leaves out, and which extra brings each."""

EXTRA_OF_MODULE = {
    "anny": "stage",
    "huggingface_hub": "yunet",
    "moderngl": "stage",
    "numba": "papers",
    "onnx": "train",
    "paramiko": "sftp",
    "pptx": "slides",
    "s3fs": "s3",
    "safetensors": "train",
    "torch": "train",
}


def advice(error: BaseException | None) -> str | None:
    """Say which extra to install, if the lack of one caused this error."""
    while error is not None:
        module = (error.name or "").partition(".")[0] if isinstance(error, ImportError) else ""
        if extra := EXTRA_OF_MODULE.get(module):
            return f"This needs the package {module}. Install hpe with its `{extra}` extra."
        error = error.__cause__
    return None
