"""Reads a crate's folder for its licence texts, and for other people's code that it carries."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from truewheel.provenance.reading import Texts, license_texts, read_bytes, wording

_LICENSE_FILE = re.compile(r"((THIRD.?PARTY|MIT|APACHE).?|UN)?(LICEN[CS]E|COPYING|COPYRIGHT|NOTICE)", re.IGNORECASE)
_LICENSE_FOLDER = re.compile(r"licen[cs]es?", re.IGNORECASE)
_NOT_LINKED_FOLDER = re.compile(
    r"\..*|(.*[-_])?(tests?|testing|examples?)([-_]?(data|suite))?|samples?|demos?|docs?|fixtures|bench(es|marks?)?"
    r"|fuzz(ers?|ing)?|node_modules",
    re.IGNORECASE,
)
_VENDOR_FOLDER = re.compile(r"vendor(ed)?|(third|3rd).?party|deps|extern(al)?|upstream|bundled", re.IGNORECASE)
_WRAPPING_CRATE = re.compile(r"[-_](sys|src)\d*$")
_GLUE_FILE = re.compile(r"wrap|shim|glue|binding|probe", re.IGNORECASE)
_COMMENT = re.compile(rb"/\*.*?\*/|(?://[^\n]*\n)+", re.DOTALL)
_NOTICE_BYTES = 8192  # A notice opens its file.
_SOURCES = {".c", ".cc", ".cpp", ".cxx", ".m", ".mm", ".cu"}
_HEADERS = {".h", ".hh", ".hpp", ".hxx"}
_COMPILED = {*_SOURCES, ".s", ".asm", ".f", ".f90", ".a", ".lib"}
_NOT_TEXTS = {*_SOURCES, *_HEADERS, ".rs", ".py", ".pl", ".pm", ".sh", ".js", ".go", ".cmake", ".toml", ".yml", ".json"}


class CrateFiles(NamedTuple):
    """The licence texts in a crate."""

    own: Texts
    vendored: dict[str, Texts]  # By folder in the crate. Vendored native code may have no texts.


def read_crate(
    root: Path, name: str, license_file: str | None, other_crates: Collection[Path], *, may_compile: bool
) -> CrateFiles:
    """Return a crate's own texts, and those of the code that it vendors.

    Without `may_compile`, only the Rust in `src` can be linked in, so other folders are not looked at.
    """
    files = sorted(_files(root, other_crates, may_compile))
    by_folder: dict[Path, set[Path]] = {root: {root / license_file} if license_file else set()}
    for file in files:
        is_in_license_folder = file.parent != root and _LICENSE_FOLDER.fullmatch(file.parent.name)
        is_text = file.suffix.lower() not in _NOT_TEXTS and (is_in_license_folder or _LICENSE_FILE.match(file.name))
        if is_text:
            by_folder.setdefault(file.parent.parent if is_in_license_folder else file.parent, set()).add(file)
    own = license_texts(sorted(by_folder.pop(root)))
    licensed = {folder: texts for folder, paths in by_folder.items() if (texts := license_texts(sorted(paths)))}
    vendored = {folder.relative_to(root).as_posix(): texts for folder, texts in licensed.items()}
    if not may_compile:
        return CrateFiles(own, vendored)

    uncovered = [file for file in files if licensed.keys().isdisjoint(file.parents)]
    # COPYING.LIB is the LGPL, and no library.
    compiled = [file for file in files if file.suffix.lower() in _COMPILED and file.name != "COPYING.LIB"]
    has_licensed_code = not set(compiled) <= set(uncovered)
    for file in sorted(set(compiled).intersection(uncovered)):
        folder = _vendored_folder(file.relative_to(root), name, has_licensed_code=has_licensed_code)
        if folder and not _is_named_by(own, folder):
            vendored.setdefault(folder, ())
    # Notices add to a licence, and must not hide the lack of one.
    if own and (notices := _source_notices(uncovered)):
        own += (("SOURCE-NOTICES", notices),)
    return CrateFiles(own, vendored)


def _files(root: Path, other_crates: Collection[Path], may_compile: bool) -> Iterator[Path]:
    """Yield the files that can have to do with the built code: not tests, examples, caches or other crates."""
    for folder, subfolders, names in os.walk(root):
        here = Path(folder)
        if here != root and (here in other_crates or "CACHEDIR.TAG" in names or "pyvenv.cfg" in names):
            subfolders.clear()
            continue
        subfolders[:] = [
            name
            for name in subfolders
            if not _NOT_LINKED_FOLDER.fullmatch(name)
            and (may_compile or here != root or name == "src" or _LICENSE_FOLDER.fullmatch(name))
        ]
        yield from (here / name for name in names)


def _vendored_folder(file: Path, crate: str, *, has_licensed_code: bool) -> str | None:
    """Return the folder of the vendored code that a native file belongs to, or None if it is the crate's own."""
    folders = file.parts[:-1]
    for index, folder in enumerate(folders):
        if _VENDOR_FOLDER.fullmatch(folder):
            return "/".join(folders[: index + 2])
    # Other crates write native code of their own. Beside a build script, it probes the compiler.
    if not _WRAPPING_CRATE.search(crate) or folders == ("build",) or _GLUE_FILE.search(file.name):
        return None
    if folders in ((), ("src",)):
        return None if has_licensed_code else file.as_posix()
    return "/".join(folders[: 2 if folders[0] == "src" else 1])


def _is_named_by(texts: Texts, folder: str) -> bool:
    """Return whether a text is named for a folder, as LICENSE-zlib is for vendor/zlib-1.3."""
    word = re.split(r"[^a-z]", folder.rpartition("/")[2].lower().removeprefix("lib"))[0]
    return bool(word) and any(re.search(rf"[-_.](lib)?{word}(?![a-z])", name.lower()) for name, _ in texts)


def _source_notices(files: Sequence[Path]) -> bytes:
    """Return the distinct copyright comments that open C and C++ files, which may be by others than the crate."""
    notices: dict[bytes, bytes] = {}
    for file in files:
        if file.suffix.lower() in _SOURCES | _HEADERS:
            for comment in _COMMENT.findall(read_bytes(file)[:_NOTICE_BYTES]):
                if b"copyright" in comment.lower():
                    notices.setdefault(wording(comment), comment.strip() + b"\n")
    return b"\n".join(notices.values())
