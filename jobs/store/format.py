"""Tell a store from any other folder, and say which format it has."""

from hpe.jobs.store.files import Files
from hpe.schemas import paths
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
    found = marker.get("format_version") if isinstance(marker, dict) else None
    if not isinstance(found, int):
        raise StoreError(f"{files.name} has a {paths.FORMAT} that hpe did not write.")
    if found > paths.FORMAT_VERSION:
        raise StoreError(
            f"{files.name} has format version {found}, and this hpe knows versions up to "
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


def version(files: Files) -> int:
    """A store that does not exist yet will have the current one."""
    return int(files.read_json(paths.FORMAT, {}).get("format_version", paths.FORMAT_VERSION))


def mark(files: Files, format_version: int) -> None:
    files.write_json(paths.FORMAT, {"format_version": format_version})
