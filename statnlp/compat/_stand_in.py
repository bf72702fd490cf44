"""Commands that read their flags as another toolkit's program does, and their launchers for PATH."""

import argparse
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NoReturn

import click

from statnlp._runtime.output import Output
from statnlp._runtime.terminal import with_flags
from statnlp.errors import OptionError, _file_error

_MARK = "Written by 'statnlp stand-ins', which may replace it."
_METADATA = Path("kenlm-0.3.0.dist-info")  # the release whose module `compat.kenlm` follows
# As `python -m statnlp`, but with no import from the recipe's own folder, which may hold a tokenize.py.
_START = (
    "import sys; sys.path[:] = filter(None, sys.path); import runpy; "
    'runpy.run_module("statnlp", run_name="__main__")'
)


class Parser(argparse.ArgumentParser):
    """It ends a run as click does."""

    def __init__(self, name: str, usage: str, description: str, **options: Any) -> None:
        verbatim = argparse.RawDescriptionHelpFormatter
        super().__init__(
            f"statnlp {name}", f"%(prog)s {usage}", description, formatter_class=verbatim, **options
        )

    def error(self, message: str) -> NoReturn:
        raise click.UsageError(message, click.get_current_context())

    def exit(self, status: int = 0, message: str | None = None) -> NoReturn:
        raise click.exceptions.Exit(status)


class StandIn(click.Command):
    """Gives all its arguments to a `parser`, and the result to `run`.

    `flags` has its own flag for each of Python's arguments that shared code may name in a message.
    """

    def __init__(
        self,
        name: str,
        parser: Callable[[], Parser],
        run: Callable[[Parser, argparse.Namespace], None],
        flags: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(name, add_help_option=False)
        self.parser, self._run, self.flags = parser, run, flags or {}

    def with_flags(self, message: str) -> str:
        """The message in this command's flags, without any advice that takes an option which it lacks."""

        def flag_for(name: str, value: str | None) -> str | None:
            flag = self.flags.get(name.partition("(")[0])
            return f"{flag} {value}" if flag and value else flag

        return with_flags(message, flag_for)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        ctx.args = args
        return args

    def invoke(self, ctx: click.Context) -> None:
        parser = self.parser()
        self._run(parser, parser.parse_args(ctx.args))


def natural(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def write_launchers(folder: Path, commands: Iterable[str]) -> list[str]:
    """Write all the files or, if one of someone else's is in the way, none. Returns their names."""
    python = f"{shlex.quote(sys.executable)} -c {shlex.quote(_START)}"
    programs = {Path(name): f'#!/bin/sh\n# {_MARK}\nexec {python} {name} "$@"\n' for name in commands}
    files = programs | {
        Path("kenlm.py"): f"# {_MARK}\nfrom statnlp.compat.kenlm import *\n",
        _METADATA / "METADATA": f"Metadata-Version: 2.1\nName: kenlm\nVersion: 0.3.0\nSummary: {_MARK}\n",
    }
    rivals = [*folder.glob("kenlm/__init__.py"), *folder.glob("kenlm.*so"), *folder.glob("kenlm-*-info/*")]
    for path in [*(folder / name for name in files), *rivals]:
        if os.path.lexists(path) and not _is_ours(path):
            raise OptionError(f"{path} is in the way, and statnlp did not write it; choose another folder")
    try:
        (folder / _METADATA).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise _file_error(error, f"cannot create {folder}") from None
    for name, text in files.items():
        with Output(folder / name) as output:
            output.write(os.fsencode(text))
    for path in (folder / name for name in programs):
        mode = path.stat().st_mode
        path.chmod(mode | (mode & 0o444) >> 2)  # Whoever may read it may run it.
    return [*map(str, programs), "kenlm.py"]


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with open(path, "rb") as file:
        return _MARK.encode() in file.read(256)
