"""Put a set of files into a folder all at once, or not at all, and leave other files alone.

Files are written in a hidden folder inside the destination, which may be a mount point or hold the user's own files
and so cannot be swapped whole. Renaming that hidden folder is the moment of commitment. What follows are deletions
and renames that need no space, and that the next reader or writer completes if this process is killed.
"""

import errno
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any, Self
from uuid import uuid4

import numpy as np
from filelock import AcquireReturnProxy, FileLock, SoftFileLock, Timeout

from tlsdl.errors import InputError
from tlsdl.inputs.bids import read_json

_LOCK, _STAGING, _READY, _JOURNAL = ".tlsdl-lock", ".tlsdl-writing-", ".tlsdl-ready", ".tlsdl-journal.json"


class Destination:
    """A folder that only this process writes to for the length of a `with` block, which checks it on entry.

    manifest : the JSON file whose "files" are the earlier output, the only files that `overwrite` replaces.
    expected : names that will be written, so that a clash with the user's files is found before the work.
    """

    def __init__(
        self, folder: str | PathLike[str], manifest: str, overwrite: bool, expected: Iterable[str] = ()
    ) -> None:
        self.folder = Path(os.path.expanduser(folder)).absolute()
        self._manifest, self._overwrite, self._expected = manifest, overwrite, [manifest, *expected]
        self.earlier: list[Path] = []

    def __enter__(self) -> Self:
        self._created = [folder for folder in (self.folder, *self.folder.parents) if not os.path.lexists(folder)]
        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = _acquire(self.folder, timeout=0).lock
        except Timeout as busy:
            raise InputError(
                f"Another tlsdl process is writing to {self.folder}. Wait for it, or choose another folder. If none "
                f"is running, delete {busy.lock_file}."
            ) from None
        except OSError as error:
            cause = "it is a file" if self.folder.is_file() else error.strerror
            raise InputError(f"Cannot write to {self.folder} ({cause}). Choose another folder.") from error
        try:
            _finish(self.folder)
            for abandoned in self.folder.glob(f"{_STAGING}*"):
                shutil.rmtree(abandoned, ignore_errors=True)
            self.earlier = self._find_earlier()
            self.require_free(self._expected)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(OSError):
            (self.folder / _LOCK).unlink()
        self._lock.release()
        with suppress(OSError):
            for folder in self._created:
                folder.rmdir()  # Succeeds only if nothing was written.

    @contextmanager
    def staged(self, description: dict[str, Any], amend: bool = False) -> Iterator[Path]:
        """Yield an empty folder, whose files then replace the earlier output. `description` goes in the manifest.

        To `amend` is to replace only the files of the same names, and keep the rest of the earlier output.
        """
        staging = self.folder / f"{_STAGING}{uuid4().hex}"
        try:
            staging.mkdir()
            yield staging
            files = sorted(path.relative_to(staging).as_posix() for path in staging.rglob("*") if path.is_file())
            self.require_free(files)
            earlier = [path.relative_to(self.folder).as_posix() for path in self.earlier]
            kept = set(earlier) - {*files, self._manifest} if amend else set()
            write_json(staging / self._manifest, {**description, "files": sorted({*files, *kept})})
            earlier = [name for name in earlier if name not in kept]
            write_json(staging / _JOURNAL, {"remove": earlier})
            if earlier:
                _flush(staging)
            staging.rename(self.folder / _READY)
        except OSError as error:
            raise OSError(
                f"Could not write to {self.folder} ({error.strerror or error}). Nothing there was changed. "
                "Make room, or choose another folder."
            ) from error
        finally:
            with suppress(OSError):  # Moved first, so that an interrupted thread cannot add to it.
                shutil.rmtree(staging.rename(f"{staging}.removed"))
            try:
                _finish(self.folder)
            except KeyboardInterrupt:
                _finish(self.folder)
                raise

    def _find_earlier(self) -> list[Path]:
        manifest = self.folder / self._manifest
        listed = read_json(manifest).get("files") if manifest.is_file() else None
        if not isinstance(listed, list):
            return []
        if not self._overwrite:
            raise InputError(
                f"{self.folder} already holds a result. Choose another folder, or replace it with --overwrite "
                "(overwrite=True in Python)."
            )
        return [manifest, *_inside(self.folder, listed)]

    def require_free(self, names: Iterable[str]) -> None:
        """Everything that could stop `_finish` halfway must stop the write now."""
        earlier, paths = set(self.earlier), [self.folder / name for name in names]
        folders = {parent for path in [*paths, *earlier] for parent in path.parents} - {*self.folder.parents}
        blocked = [path for path in paths if os.path.lexists(path) and path not in earlier]
        blocked += [path for path in folders - {self.folder} if path.is_symlink() or path.is_file()]
        if blocked:
            raise InputError(
                f"{blocked[0]} is in the way and is no part of an earlier result, so tlsdl will not replace it. "
                "Move it, or choose another folder."
            )
        for folder in folders:
            if folder.exists() and not os.access(folder, os.W_OK):
                raise InputError(f"You have no permission to write in {folder}. Choose another folder.")


def final_folder(folder: Path) -> Path:
    """Where the files that are being written into `folder` will end up."""
    return folder.parent if folder.name.startswith(_STAGING) else folder


def settle(folder: Path) -> None:
    """Before reading `folder`, wait for a write that is being put in place, or complete one that was killed then."""
    if (folder / _READY).exists():
        with _acquire(folder, timeout=60):
            _finish(folder)


def _acquire(folder: Path, timeout: float) -> AcquireReturnProxy:
    try:
        held = FileLock(folder / _LOCK).acquire(timeout)
    except (NotImplementedError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP):
            raise
        held = SoftFileLock(folder / f"{_LOCK}-file").acquire(timeout)  # NFS and Lustre may be mounted without locks.
    if not os.path.exists(held.lock.lock_file):  # Its last holder removed it just as it was opened here.
        held.lock.release()
        raise Timeout(held.lock.lock_file)
    return held


def write_json(path: Path, content: dict[str, Any]) -> None:
    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)

    path.write_text(json.dumps(content, indent=2, default=plain) + "\n", encoding="utf-8")


def _flush(folder: Path) -> None:
    """Force the new files to the disk, or a power cut could take both them and the result that they replace."""
    for path in filter(Path.is_file, folder.rglob("*")):
        with path.open("rb+") as file:
            os.fsync(file.fileno())


def _inside(folder: Path, names: Iterable[Any]) -> list[Path]:
    """Those of the named files that are there. A manifest cannot name a file outside its folder."""
    paths, root = [folder / str(name) for name in names], folder.resolve()
    return [path for path in paths if path.parent.resolve().is_relative_to(root) and path.is_file()]


def _finish(folder: Path) -> None:
    """Every step may be repeated."""
    ready = folder / _READY
    if (ready / _JOURNAL).exists():
        for path in _inside(folder, read_json(ready / _JOURNAL)["remove"]):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs(path.parent)  # Stops at the first folder that holds something.
        (ready / _JOURNAL).unlink()
    if ready.exists():
        _move_into(ready, folder)


def _move_into(source: Path, target: Path) -> None:
    # Manifests go last, so that other programs find one only beside a whole output.
    for entry in sorted(source.iterdir(), key=lambda path: path.suffix == ".json"):
        if entry.is_dir() and (target / entry.name).is_dir():
            _move_into(entry, target / entry.name)
        else:
            entry.replace(target / entry.name)
    source.rmdir()
