"""An argument parser whose errors repeat no values: the one after a mistaken flag may be a token."""

import argparse
import re
from collections.abc import Sequence
from typing import NoReturn


class Parser(argparse.ArgumentParser):
    """An argument parser that keeps the arguments' values out of its error messages."""

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        """Parse `arguments` as `parse_args` does, but report an unknown flag without its value."""
        args, unknown = self.parse_known_args(arguments)
        if flags := [match[0] for word in unknown if (match := re.match(r"--[\w-]+|-\w", word))]:
            self.error(f"unrecognized arguments: {' '.join(flags)}")
        if unknown:
            self.error("too many arguments, or options between the file names")
        return args

    def error(self, message: str) -> NoReturn:
        """Print the usage and `message`, less any invalid choice that may be a secret, and exit."""
        # Before the command, that value is taken for the command. Only what reads like a word is shown.
        super().error(re.sub(r"(?s)(invalid choice): (?!'[a-z-]{1,16}' ).* (?=\(choose from)", r"\1 ", message))
