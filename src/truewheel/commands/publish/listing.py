"""What a repository holds. A list that cannot be read is an error or a warning, and never passes for an empty one."""

from dataclasses import replace
from urllib.parse import unquote, urlsplit

import requests

from truewheel.commands.publish.repository import Repository
from truewheel.errors import Finding, TruewheelError, new_finding
from truewheel.errors.hints import INDEX_URL, Hint
from truewheel.util import network
from truewheel.util.network.pages import IndexFile

_ELSEWHERE = Hint("Name the repository's simple index with ", INDEX_URL, ".")


class FileList:
    """A repository's simple index, which is looked for at each usual URL until one answers.

    Without `must_be_readable`, a URL that was only guessed and that fails counts as having no list.
    """

    def __init__(self, repository: Repository, session: requests.Session, *, must_be_readable: bool) -> None:
        self._must_be_readable = must_be_readable
        self._unreadable = ""  # Why a guessed URL was passed over.
        self._repository = repository
        self._session = session
        self._candidates = repository.index_candidates()
        self.is_found = bool(repository.pypi_host and self._candidates)

    @property
    def is_expected(self) -> bool:
        """Whether the list is known to exist, so that an upload has to show in it."""
        return self.is_found or bool(self._repository.index_url and self._candidates)

    @property
    def url(self) -> str:
        """Where the list is, once it `is_found`."""
        return self._candidates[0]

    def files(self, project: str) -> dict[str, IndexFile]:
        """Return the files of `project` by name. It is empty for a new project, and if there is no list."""
        for index in self._candidates:
            try:
                files = self._read(index, project)
                # A project that the index does not know and an index that is not there get the same answer.
                is_there = files is not None or self.is_found or network.has_page(self._session, index)
            except TruewheelError as error:
                if not self._may_pass_over(index, error):
                    raise
                self._unreadable = f" ({error.findings[0].file} {error.findings[0].message})"
                continue
            if is_there:
                self._candidates, self.is_found = [index], True
                return {file.name: file for file in files or () if not self._is_inherited(index, file)}
        return {}

    def warnings(self) -> list[Finding]:
        """Return a warning if no list was found."""
        cause = (
            f"shows no file list{self._unreadable}, so a name that is in use cannot be noticed, "
            "and an upload cannot be confirmed"
        )
        return [] if self.is_found else [new_finding("no-file-list", self._repository.url, cause, _ELSEWHERE)]

    def _may_pass_over(self, index: str, error: TruewheelError) -> bool:
        if self.is_expected:
            return False
        # Only devpi has `+simple/`, and many other servers answer 403 for a path that they do not have.
        return not self._must_be_readable or (isinstance(error, network.ForbiddenError) and "/+simple/" in index)

    def _read(self, index: str, project: str) -> list[IndexFile] | None:
        try:
            return network.list_files(self._session, index, project)
        except network.NoIndexError:
            if self.is_expected:
                raise
            return None
        except network.ForbiddenError as error:
            hint = Hint(
                "Check the credentials. If they may only upload, name a readable index, or `none`, with ",
                INDEX_URL,
                ".",
            )
            (finding,) = error.findings
            raise network.ForbiddenError(replace(finding, hint=hint)) from None

    def _is_inherited(self, index: str, file: IndexFile) -> bool:
        """Return whether devpi lists `file` only because a base index has it.

        Each file's URL is below the USER/INDEX that holds it.
        """
        path = unquote(urlsplit(file.url).path)
        own = "/".join(unquote(urlsplit(self._repository.url).path).strip("/").split("/")[-2:])
        is_devpi = "/+simple" in index or "/+f/" in path
        return is_devpi and "/" in own and f"/{own}/+f/" not in path
