"""Tell a store from any other folder, and make a new one."""

from hpe.jobs.store.files import Files
from hpe.schemas import paths, tables
from hpe.schemas.errors import StoreError


def is_store(files: Files) -> bool:
    """Return False where one could be made; refuse anything else that is no store of ours."""
    try:
        with files.reaching():
            if files.filesystem.isfile(files.path("")):
                raise StoreError(f"{files.name} is a file; a store is a folder.")
        marker = files.read_json(paths.FORMAT)
        names = files.names("") if marker is None else []
    except (OSError, ValueError) as error:
        raise StoreError(f"The store {files.name} cannot be read: {error}") from error
    if marker is None:
        if any(not name.startswith(".") and name not in ("_state", "lost+found") for name in names):
            return _appeared_meanwhile(files)
        return False
    version = marker.get("format_version") if isinstance(marker, dict) else None
    if not isinstance(version, int):
        raise StoreError(f"{files.name} has a {paths.FORMAT} that hpe did not write.")
    if version > paths.FORMAT_VERSION:
        raise StoreError(
            f"{files.name} has format version {version}, and this hpe knows versions up to "
            f"{paths.FORMAT_VERSION}. Upgrade hpe to open it."
        )
    return True


def _appeared_meanwhile(files: Files) -> bool:
    if files.exists(paths.FORMAT):  # another run has just made it
        return is_store(files)
    raise StoreError(f"{files.name} is not a store, and not empty. Name a new or an empty folder.")


def require(files: Files) -> None:
    if not is_store(files):
        raise StoreError(
            f"There is no store at {files.name}. `hpe run` or `hpe extract` makes one."
        )


def complete(files: Files) -> None:
    """Write whatever an empty store has and this one lacks."""
    if not files.exists(paths.FORMAT):
        files.write_json(paths.FORMAT, {"format_version": paths.FORMAT_VERSION})
    for name, schema in tables.ALL.items():
        path = paths.of_whole(name) if name in tables.WHOLE else paths.placeholder(name)
        if not files.exists(path):
            files.write_table(path, schema.empty_table())
