"""Finding a model's files, in a folder or on the Hugging Face hub."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import errors, hf_hub_download, snapshot_download, try_to_load_from_cache

from mishear.errors import InputError, first_line

_NO_BAR = {"disable": True}
_FORMS = "give a hub name such as openai/whisper-tiny, a folder, or package.module:factory"


@dataclass(frozen=True)
class Location:
    """A folder, or a name on the hub with a revision."""

    name: str
    revision: str | None = None

    @property
    def is_folder(self) -> bool:
        return Path(self.name).is_dir()

    def file(self, filename: str) -> Path | None:
        """One of the model's files, downloaded if need be; None if the model has no such file."""
        if self.is_folder:
            path = Path(self.name, filename)
            return path if path.is_file() else None
        try:
            return Path(hf_hub_download(self.name, filename, revision=self.revision))
        except (OSError, ValueError) as error:
            cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else error
            if _is_missing_file(cause) or (cause is not error and self._is_absent(filename)):
                return None
            raise InputError(self._explain(cause or error)) from error

    def has(self, filename: str) -> bool:
        """Whether the model has such a file, which is not downloaded."""
        if self.is_folder:
            return self.file(filename) is not None
        try:
            return bool(hf_hub_download(self.name, filename, revision=self.revision, dry_run=True))
        except (OSError, ValueError):
            return self._cached(filename) is not None

    def commit(self, filename: str) -> str | None:
        """The hub commit of a file that has been fetched; the cache names its folder so."""
        if self.is_folder:
            return None
        cached = self._cached(filename)
        return cached.parent.name if cached else self.revision

    def _cached(self, filename: str) -> Path | None:
        cached = try_to_load_from_cache(self.name, filename, revision=self.revision)
        return Path(cached) if isinstance(cached, str) else None

    def _is_absent(self, filename: str) -> bool:
        """Of a file that is not cached: whether the model is, and is not known to have it."""
        try:
            snapshot_download(
                self.name, revision=self.revision, allow_patterns=filename, local_files_only=True
            )
        except errors.LocalEntryNotFoundError:
            return False
        return True

    def _explain(self, error: BaseException) -> str:
        name = self.name
        if isinstance(error, errors.HFValidationError):
            return f"there is no model folder {name!r}: {_FORMS}"
        if isinstance(error, errors.GatedRepoError):
            return f"{name} is gated: accept its terms on the hub, then run `hf auth login`"
        if isinstance(error, errors.RevisionNotFoundError):
            return f"{name} has no revision {self.revision!r}: check --revision"
        if isinstance(error, errors.HfHubHTTPError):
            status = error.response.status_code
            if status in (401, 403, 404):
                return (
                    f"{name!r} is not a folder, and the hub serves no such model "
                    f"(HTTP {status}): check the spelling, or run `hf auth login` if it is private"
                )
        return (
            f"{name} is not in the local cache, and the hub cannot be reached "
            f"({first_line(error).split('. ')[0]}): connect to the network, or give a model folder"
        )


@contextmanager
def quiet_transformers() -> Iterator[None]:
    """No advice or bars from transformers. The hub still shows how a download is getting on."""
    from transformers.utils import logging

    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()
    hook = logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **options | _NO_BAR))
    try:
        yield
    finally:
        logging.set_tqdm_hook(hook)
        logging.set_verbosity(verbosity)


def _is_missing_file(error: BaseException | None) -> bool:
    """The hub says what it did not find; a mirror may answer with a bare 404."""
    bare = type(error) is errors.HfHubHTTPError and error.response.status_code == 404
    return bare or isinstance(error, errors.RemoteEntryNotFoundError)
