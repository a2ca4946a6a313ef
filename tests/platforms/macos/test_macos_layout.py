"""Programs outside site-packages, and libraries that are opened at run time."""

import pytest

from support import sources
from support.checking import findings
from support.macho import BOTH, cctool, resolve, rpaths


@pytest.mark.parametrize("folder", ["scripts", "data/bin", "data/libexec/demo"])
def test_a_program_outside_site_packages_finds_its_bundled_library(mac, folder):
    mac.library()
    repaired = mac.repair(mac.pack({f"demo-1.0.data/{folder}/tool": mac.program()}, "py3-none-macosx_11_0_arm64"))
    assert findings(repaired) == {}
    mac.judged(repaired)


def test_an_included_plugin_keeps_both_slices_and_brings_its_library(mac):
    mac.archs = BOTH
    mac.library()
    plugin = mac.link(mac.output("plugin.so"), sources.function("f", calls=["dep"]), "-bundle", "-ldep")
    wheel = mac.wheel(mac.extension(calls=[]), tag="cp310-abi3-macosx_11_0_universal2")
    repaired = mac.repair(wheel, "--include", plugin)
    assert findings(repaired) == {}
    extension = mac.judged(repaired) / "pkg/_ext.so"
    for arch in BOTH:
        (entry,) = rpaths(extension, arch)
        assert arch in cctool("lipo", "-archs", resolve(extension, f"{entry}/plugin.so")).stdout.split()
