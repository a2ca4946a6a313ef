"""The rules of `check` for binaries, on Windows wheels."""

from support import sources
from support.checking import assert_trips, findings
from support.pe import rewrite, set_linker
from support.rigs import run


class TestWindows:
    def test_a_missing_library(self, win):
        win.library()
        wheel = win.wheel(win.extension())
        assert_trips(wheel, "missing-library", "dep.dll", twin=win.repair(wheel))

    def test_a_dll_in_a_folder_that_nothing_adds(self, win):
        files = {"pkg/lib/dep.dll": win.library()}
        wheel = win.wheel(win.extension(), files)
        assert_trips(wheel, "unreachable-library", "pkg/lib/dep.dll", twin=win.repair(wheel))

    def test_delvewheels_output_passes(self, win):
        win.library()
        run("delvewheel", "repair", win.wheel(win.extension(), name="pkg"), "--add-path", win.libs, "-w", "theirs")
        assert findings("theirs") == {}

    def test_a_dll_that_lacks_the_symbol(self, win):
        ext = win.extension()
        stale, twin = (win.wheel(ext, {"pkg/dep.dll": win.library(name)}) for name in ("other", "dep"))
        assert_trips(stale, "undefined-symbol", "needs dep,", twin=twin)

    def test_the_wrong_architecture(self, win):
        ext = win.extension(calls=[])
        assert_trips(win.wheel(ext, tag="cp310-abi3-win_arm64"), "wrong-arch", "amd64", "arm64", twin=win.wheel(ext))

    def test_an_abi3_extension_that_links_one_python(self, win):
        ext = win.extension(win.import_library("python312.dll", "dep"), code=sources.extension(), calls=[])
        assert_trips(win.wheel(ext), "python-tag", "python312.dll", twin=win.wheel(ext, tag="cp312-cp312-win_amd64"))

    def test_an_old_runtime(self, win):
        files = {"pkg/msvcp140.dll": rewrite(win.library("msvcp140"), set_linker(14, 30))}
        new, old = (rewrite(win.extension(calls=["msvcp140"]), set_linker(14, minor)) for minor in (40, 30))
        assert_trips(
            win.wheel(new, files), "old-runtime", "14.30", "14.40", severity="warning", twin=win.wheel(old, files)
        )

    def test_dependent_load_flags(self, win):
        win.linker = "lld"
        files = {
            "pkg/b.dll": win.library("b"),
            "pkg/a.dll": win.library("a", calls=["b"], extra=win.load_config(0x800)),
        }
        wheel = win.wheel(win.extension(calls=["a"]), files)
        assert_trips(wheel, "dependent-load-flags", severity="warning", twin=win.repair(wheel))
