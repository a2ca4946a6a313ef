"""Which crates a project's backend compiles, and with which features."""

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
    manifest: Path
    options: tuple[str, ...]  # Cargo's own, for the features.


def built_crates(project: Project, config_settings: ConfigSettings, variables: Mapping[str, str]) -> list[Crate]:
    if inner_backend(project) == "maturin":
        table = tool_table(project.document, "maturin")
        given = next((config_settings[key] for key in _ARGUMENT_SETTINGS if key in config_settings), None)
        text = variables.get("MATURIN_PEP517_ARGS", "") if given is None else given
        options = [*_feature_options(table), *_feature_arguments(shlex.split(text) if isinstance(text, str) else text)]
        crates = [Crate(project.root / str(table.get("manifest-path", "Cargo.toml")), tuple(dict.fromkeys(options)))]
    elif "setuptools-rust" in requires(project):
        table = tool_table(project.document, "setuptools-rust")
        targets = [item for key in ("ext-modules", "bins") for item in _list(table.get(key)) if isinstance(item, dict)]
        crates = [
            Crate(project.root / str(target.get("path", "Cargo.toml")), _feature_options(target))
            for target in targets or [{}]
        ]
    else:
        return []
    return [crate for crate in crates if crate.manifest.is_file()]


def _list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _feature_options(table: Mapping[str, Any]) -> tuple[str, ...]:
    features = (f"--features={feature}" for feature in _list(table.get("features")) if isinstance(feature, str))
    return (*features, *(f"--{switch}" for switch in _SWITCHES if table.get(switch)))


def _feature_arguments(arguments: Sequence[str]) -> tuple[str, ...]:
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("-F", "--features", action="append", nargs="?")
    for switch in _SWITCHES:
        parser.add_argument(f"--{switch}", dest=switch, action="store_true")
    return _feature_options(vars(parser.parse_known_args(arguments)[0]))
