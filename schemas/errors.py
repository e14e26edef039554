"""The errors that users are meant to read."""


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
