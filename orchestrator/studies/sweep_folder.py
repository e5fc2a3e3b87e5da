"""A sweep's folder, where each run is added to a journal as it finishes."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from orchestrator.saving_files import write_csv
from orchestrator.saving_folder import MANIFEST, Folder, read_json, read_manifest
from orchestrator.studies.sweep_identity import fingerprint
from orchestrator.studies.sweep_summary import Outline, Run, Sweep
from orchestrator.validation import ScenarioError

OUTLINE, JOURNAL, RUNS, SUMMARY = FILES = ("sweep.json", "runs.jsonl", "runs.csv", "summary.csv")

Key = tuple[str, int]
"""A setting's id and a seed."""

_decode_run = msgspec.json.Decoder(Run).decode


class Journal:
    """A line of JSON for each finished run. Only what a summary needs stays in memory."""

    def __init__(self, stream: BinaryIO) -> None:
        self._stream = stream
        self.runs: dict[Key, Run] = {}
        self._offsets: dict[Key, int] = {}
        self._end = 0
        stream.seek(0)
        for line in stream:
            if line.endswith(b"\n"):
                self._note(line)
        if stream.writable():
            stream.truncate(self._end)  # A kill may have torn the last line.

    def _note(self, line: bytes) -> None:
        with suppress(ValueError):  # A damaged run is made again.
            run = _decode_run(line)
            self._offsets[run.setting_id, run.seed] = self._end
            self.runs[run.setting_id, run.seed] = run
        self._end += len(line)

    def add(self, line: bytes) -> None:
        self._stream.write(line)
        self._stream.flush()
        self._note(line)

    def line(self, key: Key) -> str:
        self._stream.seek(self._offsets[key])
        return self._stream.readline().decode().rstrip()


def load_sweep(folder: str | os.PathLike[str]) -> Sweep:
    """The sweep that `out` saved, finished or not."""
    path = Path(folder).expanduser()
    outline = read_json(path / OUTLINE, Outline)
    try:
        with (path / JOURNAL).open("rb") as stream:
            return Sweep(outline, Journal(stream).runs.values())
    except OSError as error:
        raise ScenarioError(f"cannot read {path / JOURNAL} ({error.strerror}): run the sweep again") from None


@contextmanager
def saving(out: str, overwrite: bool, outline: Outline) -> Iterator[Journal]:
    """The journal of this sweep in `out`. Tables are written however the block ends, and the report if it ends well."""
    from orchestrator.report.page import REPORT_FILES, write_report

    path = Path(out).expanduser()
    resumes = not overwrite and (path / MANIFEST).exists() and read_manifest(path).kind == "sweep"
    with Folder(out, overwrite or resumes, [*FILES, *REPORT_FILES]) as folder:
        if resumes:
            earlier: Outline = read_json(path / OUTLINE, Outline)
            if earlier.settings.keys() != outline.settings.keys():
                raise ScenarioError(
                    f"{out} holds a different sweep ({_difference(earlier, outline)}): "
                    "choose another folder, or add --overwrite to replace it"
                )
            # Asking for fewer seeds takes nothing out of the folder.
            outline = msgspec.structs.replace(outline, seeds=max(earlier.seeds, outline.seeds))
        with folder.writing(None if resumes else "sweep") as draft:
            (draft / OUTLINE).write_bytes(msgspec.json.format(msgspec.json.encode(outline)) + b"\n")
            if not resumes:
                (draft / JOURNAL).touch()
        with (path / JOURNAL).open("a+b") as stream:
            journal = Journal(stream)
            try:
                yield journal
            finally:
                os.fsync(stream.fileno())
                saved = Sweep(outline, journal.runs.values())
                with folder.writing() as draft:
                    write_csv(draft / RUNS, *saved.run_rows())
                    write_csv(draft / SUMMARY, *saved.summary_rows())
        write_report(folder)


def _difference(earlier: Outline, outline: Outline) -> str:
    for field, words in {
        "protocols": "of another protocol",
        "first_seed": f"from --seed {earlier.first_seed}",
        "scenario": "with other options",
    }.items():
        if getattr(earlier, field) != getattr(outline, field):
            return words
    varies_alike = list(earlier.settings.values()) == list(outline.settings.values())
    return "the input files or the code have changed since" if varies_alike else "with other values to --vary"


@contextmanager
def keeping(outline: Outline) -> Iterator[tuple[Journal, Path | None]]:
    """A journal in the user's cache that lasts only until the sweep is complete, and its folder.

    Where that cannot be written, or the same sweep is running already, the journal is not kept.
    """
    cache = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache").expanduser()
    path = cache / "gossiplab" / "sweeps" / fingerprint(set(outline.settings))
    with ExitStack() as stack:
        try:
            stack.enter_context(Folder(path))
        except ScenarioError:
            yield Journal(stack.enter_context(tempfile.TemporaryFile())), None
            return
        journal = Journal(stack.enter_context((path / JOURNAL).open("a+b")))
        complete = False
        try:
            yield journal, path
            complete = all(seed < outline.first_seed + outline.seeds for _, seed in journal.runs)
        finally:
            if complete or not journal.runs:
                shutil.rmtree(path, ignore_errors=True)
