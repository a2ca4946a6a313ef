"""--rehearse: which repository stands in for the real one, and the proof of what came back from it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from truewheel.commands.publish.client import Client
from truewheel.commands.publish.form import Upload
from truewheel.commands.publish.repository import Access, Repository, find_repository
from truewheel.config import Settings
from truewheel.errors import TruewheelError, new_finding, problem, usage_error
from truewheel.results import Progress
from truewheel.results.verify import VerifyResult
from truewheel.util.files import scratch_folder
from truewheel.util.network.retries import for_a_minute


def rehearsal_repository(name: str, access: Access, real: Repository) -> Repository:
    """Return the repository that `--rehearse` names, which must not be the `real` one."""
    # The options and variables hold the real repository's credentials, which must not go here.
    stand_in = find_repository(Access(name, config_file=access.config_file, allow_http=access.allow_http))
    if stand_in.url.rstrip("/") == real.url.rstrip("/"):
        cause = "names the real repository, so there would be no rehearsal"
        raise usage_error("--rehearse", cause, "Name another, such as `testpypi`.")
    # A private index's authority does not vouch for TestPyPI.
    shares_authority = access.cert and not stand_in.cert and (real.pypi_host or not stand_in.pypi_host)
    return replace(stand_in, cert=real.cert) if shares_authority else stand_in


def fetch_and_verify(
    client: Client, uploads: Sequence[Upload], settings: Settings, project: Path, progress: Progress | None
) -> Iterator[VerifyResult]:
    """Download each upload from the rehearsal repository, compare its bytes, and verify each wheel.

    The copies are installed as files, so their dependencies come from the normal index.
    """
    from truewheel.commands import verify

    with scratch_folder() as folder:
        for upload in uploads:
            copy = folder / upload.path.name
            if _download(client, upload, copy) != upload.digests["sha256"]:
                cause = f"came back from {client.repository.url} with other contents"
                hint = "Nothing was sent to the real repository. Check the rehearsal's index."
                raise problem("rehearsal", upload.path, cause, hint)
            if not upload.distribution.is_sdist:
                result = verify.verify(copy, settings, project=project, progress=progress)
                errors = [finding for run in result.runs for finding in run.findings if finding.severity == "error"]
                if errors:
                    hint = "Nothing was sent to the real repository. The next rehearsal needs a new version."
                    raise TruewheelError(*errors, new_finding("rehearsal", upload.path, "failed its rehearsal", hint))
                yield replace(result, wheel=upload.path)
            copy.unlink()


def _download(client: Client, upload: Upload, path: Path) -> str:
    for _ in for_a_minute():
        if file := client.listed(upload.distribution.name).get(upload.path.name):
            return client.download(file, path)
    cause = f"was uploaded to {client.repository.url}, but its file list does not show it"
    hint = "Nothing was sent to the real repository. Run this again in a minute."
    raise problem("rehearsal", upload.path, cause, hint)
