"""A folder of results. Its manifest says which format it has, what made it, and which of its files are ours."""

import fcntl
import os
import platform
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, Self

import msgspec

from orchestrator.result import FORMAT
from orchestrator.saving_files import settle
from orchestrator.validation import ScenarioError

MANIFEST = "manifest.json"
_LIBRARIES = ("gossiplab", "numpy", "scipy", "networkx", "msgpack", "msgspec", "pyzmq", "matplotlib")


class Manifest(msgspec.Struct, kw_only=True):
    format: int = FORMAT
    kind: str  # "run" or "sweep"
    versions: dict[str, str]
    files: list[str] = []


def versions() -> dict[str, str]:
    return {"python": platform.python_version(), "platform": f"{platform.system()} {platform.machine()}"} | {
        name: metadata.version(name) for name in _LIBRARIES
    }


def read_json(path: Path, shape: Any) -> Any:
    """A saved JSON object that states its `format`, as the type `shape`."""
    try:
        document = msgspec.json.decode(path.read_bytes(), type=dict[str, Any])
        if isinstance(found := document.get("format"), int) and found > FORMAT:
            raise ScenarioError(f"{path} has format {found}, and this gossiplab reads up to {FORMAT}: upgrade it")
        return msgspec.convert(document, shape)
    except OSError as error:
        raise ScenarioError(f"cannot read {path} ({error.strerror}): give a folder that --out wrote") from None
    except msgspec.DecodeError as error:
        raise ScenarioError(
            f"{path} is not as gossiplab saves it ({error}): restore it, or use another folder"
        ) from None


def read_manifest(folder: Path) -> Manifest:
    manifest: Manifest = read_json(folder / MANIFEST, Manifest)
    return manifest


class Folder:
    """A claim on a folder, made before any work starts and held until `close`.

    Files that its manifest does not list are never replaced, so `names` must cover all that may be written.
    """

    def __init__(self, path: str | os.PathLike[str], overwrite: bool = False, names: Iterable[str] = ()) -> None:
        if not path:
            raise ScenarioError("the folder to save in has an empty name: give one")
        self.path = Path(path).expanduser()
        try:
            self._created = [folder for folder in (self.path, *self.path.parents) if not folder.exists()]
            self.path.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=self.path).close()
            self._lock = os.open(self.path, os.O_RDONLY)
        except OSError as error:
            cause = "it is a file" if self.path.is_file() else error.strerror
            raise ScenarioError(f"cannot save in {path} ({cause}): choose another folder") from None
        try:
            self._claim(overwrite, names)
        except BaseException:
            self.close()
            raise

    def _claim(self, overwrite: bool, names: Iterable[str]) -> None:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise ScenarioError(f"another run is saving in {self.path}: choose another folder") from None
        except OSError:
            pass  # Network file systems lock no folders.
        self._manifest = None
        if (self.path / MANIFEST).exists():
            self._manifest = read_manifest(self.path)
            if not overwrite:
                raise ScenarioError(f"{self.path} holds an earlier result: choose another folder, or add --overwrite")
        self._refuse_foreign(names)

    def _refuse_foreign(self, names: Iterable[str]) -> None:
        ours = {Path(name) for name in (self._manifest.files if self._manifest else ())}
        for name in map(Path, names):
            in_the_way = [part for part in name.parents[:-1] if (self.path / part).is_file()]
            if in_the_way or (name not in ours and os.path.lexists(self.path / name)):
                path = self.path / (in_the_way or [name])[0]
                raise ScenarioError(f"{path} is not from an earlier result: move it, or choose another folder")

    @contextmanager
    def writing(self, kind: str | None = None) -> Iterator[Path]:
        """An empty folder to write to, whose files move in together if the block ends well.

        With a `kind`, they replace the earlier result. With none, they are added to it.
        """
        with tempfile.TemporaryDirectory(prefix=".saving-", dir=self.path) as temporary:
            draft = Path(temporary)
            yield draft
            fresh = {path.relative_to(draft).as_posix() for path in draft.rglob("*") if path.is_file()}
            self._refuse_foreign(fresh)
            earlier = set(self._manifest.files if self._manifest else ())
            manifest = Manifest(kind=kind, versions=versions()) if kind else self._manifest
            assert manifest is not None
            manifest.files = sorted(fresh if kind else fresh | earlier)
            (draft / MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(manifest)) + b"\n")
            for name in (*fresh, MANIFEST):
                (self.path / name).parent.mkdir(parents=True, exist_ok=True)
                settle(draft / name, self.path / name)
            self._manifest = manifest
            for name in earlier.difference(manifest.files):
                # A folder may come from someone else, and its manifest must not reach outside it.
                if (self.path / name).resolve().is_relative_to(self.path.resolve()):
                    (self.path / name).unlink(missing_ok=True)

    def close(self) -> None:
        """Give up the claim, and remove the folder if it was made for nothing."""
        with suppress(OSError):
            for folder in self._created:
                folder.rmdir()
        os.close(self._lock)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
