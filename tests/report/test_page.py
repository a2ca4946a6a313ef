"""show --html and diff --html in real Chromium, and show --why."""

import os
import re
from pathlib import Path

import pytest
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys

from support.rigs import tool
from support.workshop import cli

HOSTILE = "<img src=x onerror=document.title=1><!--<script>\x9b2J.so"


@pytest.fixture
def wheel(elf):
    """The extension needs a and b. Both need shared, and only a needs private."""
    for name in ("shared", "private"):
        elf.library(name)
    elf.library("a", calls=["shared", "private"])
    elf.library("b", calls=["shared"])
    return elf.wheel(elf.extension(calls="ab"), {f"pkg/</script>{HOSTILE}": elf.library("odd")})


@pytest.fixture
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = tool("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-sync"
    flags += " disable-background-networking disable-component-update"
    for flag in [*flags.split(), *["no-sandbox"] * (os.geteuid() == 0)]:
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(tool("chromedriver"))) as driver:
        yield driver


def test_why_counts_only_what_nothing_else_needs(elf, wheel):
    text = cli("show", wheel, "-L", elf.libs, "--why", "liba.so").out
    assert "because   _ext.so → liba.so\n" in text and "this file and 1 library that only it brings in" in text
    assert "needed by liba.so, libb.so" in cli("show", wheel, "-L", elf.libs, "--why", "shared").out
    assert cli("show", wheel, "-L", elf.libs, "--why", "absent").status == 1
    libraries = cli("show", wheel, "-L", elf.libs, "--json").json[0]["libraries"]
    assert [library["saving"]["files"] for library in libraries] == [5, 1, 2, 1, 1, 1]


def test_names_stay_text_in_the_terminal(elf, wheel):
    text = cli("show", wheel, "-L", elf.libs).out
    assert "\x9b" not in text and "\\x9b2J" in text


def test_the_page(elf, wheel, browser):
    assert cli("show", wheel, "-L", elf.libs, "--html", "page.html").status == 0
    assert not re.search(r"https?://", Path("page.html").read_text())
    browser.get(Path("page.html").absolute().as_uri())

    def text(selector):
        return browser.find_element("css selector", selector).text

    def press(*keys):
        ActionChains(browser).send_keys(*keys).perform()
        return text("#details h2")

    assert browser.title == wheel.name and not browser.find_elements("tag name", "img")
    assert len(browser.find_elements("css selector", "#graph button")) == 6 and "onerror" in text("#graph")
    assert press(Keys.TAB, Keys.TAB, Keys.HOME) == "_ext"
    assert press(Keys.ARROW_RIGHT) == "liba" and "This file and 1 more" in text("#details")
    assert press(Keys.ARROW_LEFT) == "_ext"
    assert press("/", "priv") == "libprivate" and "_ext → liba → libprivate" in text("#details")
    backgrounds = set()
    for scheme in ("light", "dark"):
        browser.execute_cdp_cmd(
            "Emulation.setEmulatedMedia", {"features": [{"name": "prefers-color-scheme", "value": scheme}]}
        )
        backgrounds.add(browser.find_element("tag name", "body").value_of_css_property("background-color"))
    assert len(backgrounds) == 2 and browser.get_log("browser") == []


def test_labels_are_the_libraries_own_names(elf, browser):
    elf.library("dep", file="libdep.so.3")
    elf.library("one", file="libtwin.so.1"), elf.library("two", file="libtwin.so.2")
    links = ("-Wl,--no-as-needed", "-l:libdep.so.3", "-l:libtwin.so.1", "-l:libtwin.so.2")
    wheel = elf.repair(elf.wheel(elf.extension(*links, calls=())))
    assert cli("show", wheel, "--html", "page.html").status == 0
    browser.get(Path("page.html").absolute().as_uri())
    labels = {node.text.removeprefix("▲ ") for node in browser.find_elements("css selector", "#graph button")}
    assert labels == {"_ext", "libdep", "libtwin.so.1", "libtwin.so.2"}


def test_the_diff_page(elf, browser):
    many = "".join(f"int function{number}(void) {{ return 1; }}" for number in range(9))
    elf.library("dep", "int dep(void) { return 1; }" + many)
    old = elf.repair(elf.wheel(elf.extension()))
    elf.library("dep")
    files = {f"pkg/</td>{HOSTILE.replace('/', '')}": elf.library("odd")}
    new = elf.repair(elf.wheel(elf.extension(), files, "cp312-abi3-linux_x86_64", version="2.0"))
    assert cli("diff", old, new, "--html", "page.html").status == 0
    assert not re.search(r"https?://", Path("page.html").read_text())
    browser.get(Path("page.html").absolute().as_uri())

    def text(selector):
        return " ".join(browser.find_element("css selector", selector).get_property("innerText").split())

    assert browser.title == "demo 1.0 → demo 2.0" and not browser.find_elements("css selector", "img, script")
    assert "without a working wheel" in text("#verdict") and "! removed CPython 3.10, CPython 3.11" in text("main")
    assert "onerror" in text("main") and "onerror" in text("aside")
    assert "libdep: 9 symbols" in text("main") and "function8" not in text("main")
    browser.find_element("xpath", "//summary[contains(., '9 symbols')]").click()
    assert "function8" in text("main")
    bars = browser.find_elements("xpath", "//aside//tr[contains(., 'onerror')]//i")
    assert bars[0].size["width"] == 0 < bars[1].size["width"]
    assert browser.get_log("browser") == []
