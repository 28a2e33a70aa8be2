"""Taking a folder for a run, without harm to anything else that it may hold."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mishear.errors import InputError
from mishear.experiments.folder import SUBFOLDERS, RunFolder
from mishear.experiments.store import DamagedIndex, Run, read_run
from mishear.storage.files import locked

_OUR_NAMES = ("run.json", *SUBFOLDERS, "tables", "results.csv", "report.html")


@contextmanager
def claimed(path: Path, *, for_audit: bool) -> Iterator[RunFolder]:
    """The folder, for this runner alone. The system frees the lock however the runner ends."""
    check_folder(path, for_audit=for_audit)
    taken = f"another runner is working in {path}: wait for it, or choose another folder"
    try:
        path.mkdir(parents=True, exist_ok=True)
        with locked(path / ".lock", taken):
            for pattern in ("", *(f"{name}/" for name in SUBFOLDERS)):
                for partial in path.glob(f"{pattern}.{'[0-9a-f]' * 32}.partial"):
                    partial.unlink()
            yield RunFolder(path.absolute())
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"the disk is full ({error.strerror}): finished jobs are safe in {path}; "
            "free some space and run the same command again"
        ) from error


def check_folder(path: Path, *, for_audit: bool = False) -> None:
    """Refuse a file, another program's folder, a newer format, and an audit's folder."""
    if path.exists() and not path.is_dir():
        raise InputError(f"cannot write a run into {path}: it is a file")
    earlier = earlier_run(path)
    taken = [name for name in _OUR_NAMES if (path / name).exists()]
    if taken and not earlier and not _holds_jobs(path):
        raise InputError(f"{path} is not a run folder, and holds {taken[0]}: choose another")
    if not for_audit and ((path / "audit.json").exists() or (earlier and _is_audit(earlier))):
        raise InputError(f"{path} holds an audit, not an experiment: choose another folder")


def earlier_run(path: Path) -> Run | None:
    """What the folder's index lists, if it has a whole one."""
    if RunFolder(path).index.is_file():
        with suppress(DamagedIndex):
            return read_run(path)
    return None


def _holds_jobs(path: Path) -> bool:
    """The mark of a run folder whose index is lost."""
    if all((path / name).exists() for name in (".lock", *SUBFOLDERS)):
        return True
    name = "[0-9a-f]" * 16
    return any(any(path.glob(each)) for each in (f"jobs/{name}.json", f"examples/{name}.*"))


def _is_audit(run: Run) -> bool:
    """Also before it has written its summary. Format 1 has no mark, but a condition of audits."""
    return bool(run.plan.get("audit")) or (
        run.format == 1 and "no defence, in rooms" in run.conditions
    )
