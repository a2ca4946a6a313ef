"""Finds which Rust crates a project's backend compiles, and with which features."""

import argparse
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from truewheel.config.project import Project
from truewheel.config.values import tool_table
from truewheel.project.frontend import ConfigSettings, inner_backend, requires

_SWITCHES = ("all-features", "no-default-features")
_ARGUMENT_SETTINGS = ("maturin.build-args", "build-args")


class Crate(NamedTuple):
    """A Rust crate that the backend compiles."""

    manifest: Path
    options: tuple[str, ...]  # The cargo options that select its features.


def built_crates(project: Project, config_settings: ConfigSettings, variables: Mapping[str, str]) -> list[Crate]:
    """Return the crates that maturin or setuptools-rust compiles for the project."""
    if inner_backend(project) == "maturin":
        table = tool_table(project.document, "maturin")
        arguments = _maturin_arguments(config_settings, variables)
        options = [*_feature_options(table), *_feature_arguments(arguments)]
        crates = [Crate(project.root / str(table.get("manifest-path", "Cargo.toml")), tuple(dict.fromkeys(options)))]
    elif "setuptools-rust" in requires(project):
        table = tool_table(project.document, "setuptools-rust")
        targets = [item for key in ("ext-modules", "bins") for item in _list(table.get(key)) if isinstance(item, dict)]
        if not targets:
            targets = [{}]  # setup.py declares them, so the default crate is the best guess.
        crates = [
            Crate(project.root / str(target.get("path", "Cargo.toml")), _feature_options(target)) for target in targets
        ]
    else:
        return []
    return [crate for crate in crates if crate.manifest.is_file()]


def _maturin_arguments(config_settings: ConfigSettings, variables: Mapping[str, str]) -> list[str]:
    """Return the extra arguments that maturin is given, by a config setting or else by the environment."""
    arguments = next((config_settings[key] for key in _ARGUMENT_SETTINGS if key in config_settings), None)
    if arguments is None:
        arguments = variables.get("MATURIN_PEP517_ARGS", "")
    return shlex.split(arguments) if isinstance(arguments, str) else arguments


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _feature_options(table: Mapping[str, Any]) -> tuple[str, ...]:
    features = [f"--features={feature}" for feature in _list(table.get("features")) if isinstance(feature, str)]
    switches = [f"--{switch}" for switch in _SWITCHES if table.get(switch)]
    return (*features, *switches)


def _feature_arguments(arguments: Sequence[str]) -> tuple[str, ...]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-F", "--features", action="append", nargs="?")
    for switch in _SWITCHES:
        parser.add_argument(f"--{switch}", dest=switch, action="store_true")
    return _feature_options(vars(parser.parse_known_args(arguments)[0]))
