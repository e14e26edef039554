"""The errors that users are meant to read."""

EXTRA_OF_MODULE = {
    "anny": "stage",
    "flask": "review",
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


class HpeError(Exception):
    """A refusal whose message names the cause and, where there is one, the way out."""


class InputError(HpeError):
    """A manifest, ad log, data set or setting cannot be used as it stands."""


class ModelError(HpeError):
    """A model's file is missing, or is not the one expected."""


class StoreError(HpeError):
    """A store cannot be opened, or must not be written as asked."""


class LostFileError(StoreError):
    """A file that a store's index names is gone, or is not as it was written."""


class OutageError(HpeError):
    """A server that holds the store or an input does not answer. What was done is kept."""


class VideoError(HpeError):
    """A file holds no video that can be decoded."""


class ProgramError(HpeError):
    """hpe or a library that it uses failed, and no input is to blame. What was done is kept."""


class ClusterError(HpeError):
    """The Dask cluster cannot be reached, or cannot do the work."""


class ClusterLostError(ClusterError):
    """The work began and could not be finished. What was done is kept."""


def extra_to_install(error: BaseException | None) -> str | None:
    """Say which extra to install, if the lack of one caused this error."""
    while error is not None:
        module = (error.name or "").partition(".")[0] if isinstance(error, ImportError) else ""
        if extra := EXTRA_OF_MODULE.get(module):
            return f"This needs the package {module}. Install hpe with its `{extra}` extra."
        error = error.__cause__
    return None
