"""The judges that stand in for a loader fail what that loader would."""

import pytest

from support.macho import BOTH


def linked_by_rpath(mac, *rpath):
    library = mac.library(install_name="@rpath/libdep.dylib")
    return library, mac.extension(*(["-rpath", *rpath] if rpath else []))


def test_the_macos_judge_fails_an_unrepaired_wheel(mac):
    _, extension = linked_by_rpath(mac, mac.libs)
    with pytest.raises(AssertionError, match=r"cannot find.*@rpath/libdep"):
        mac.judged(mac.wheel(extension))


@pytest.mark.parametrize("rpath", [(), ("@loader_path/elsewhere",), ("@executable_path",)], ids=str)
def test_the_macos_judge_fails_a_library_that_no_rpath_leads_to(mac, rpath):
    library, extension = linked_by_rpath(mac, *rpath)
    with pytest.raises(AssertionError, match="cannot find"):
        mac.judged(mac.wheel(extension, {"pkg/libdep.dylib": library}))


def test_the_macos_judge_fails_a_library_that_lacks_a_slice(mac):
    mac.library(install_name="@rpath/libdep.dylib", archs=BOTH)
    extension = mac.extension("-rpath", "@loader_path", archs=BOTH)
    thin = mac.library(install_name="@rpath/libdep.dylib")
    with pytest.raises(AssertionError, match=r"x86_64\) cannot find"):
        mac.judged(mac.wheel(extension, {"pkg/libdep.dylib": thin}))


def test_the_macos_judge_follows_inherited_rpaths(mac):
    inner = mac.library("inner", install_name="@rpath/libinner.dylib")
    outer = mac.library(calls=["inner"], install_name="@rpath/libdep.dylib")
    extension = mac.extension("-rpath", "@loader_path/lib")
    mac.judged(mac.wheel(extension, {"pkg/lib/libdep.dylib": outer, "pkg/lib/libinner.dylib": inner}))


def test_the_macos_judge_fails_a_repeated_rpath(mac):
    extension = mac.extension("-rpath", "@loader_path", "-rpath", "@loader_path", calls=[])
    with pytest.raises(AssertionError, match="rpath twice"):
        mac.judged(mac.wheel(extension))
