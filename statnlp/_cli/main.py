"""The `statnlp` program: its table of commands, and how errors, warnings and signals end a run."""

import atexit
import errno
import gc
import io
import os
import shlex
import signal
import sys
import threading
import warnings
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import click

from statnlp._cli.printing import safe, tell
from statnlp._runtime.terminal import Terminal, with_flags
from statnlp._version import __version__
from statnlp.errors import OptionError, StatNLPError, StatNLPWarning, _ShardError

# A command's module is imported only when it runs. NAME is `NAME_command` in _cli/NAME.py,
# in the module of its family, or in STAND_INS.
COMMANDS = {
    "train": "Train an n-gram model on text or counts.",
    "evaluate": "Measure a model's perplexity on text.",
    "score": "Score each line or document, or filter them.",
    "predict": "List the likeliest next words.",
    "choose": "Restore case or accents, segment, or pick among candidates.",
    "generate": "Sample sentences from a model.",
    "convert": "Change a model's format or order, or add or drop words.",
    "info": "Describe a model or counts file, or check it.",
    "count": "Count n-grams once, to train many models.",
    "compare": "Rank smoothing methods and orders, with error bars.",
    "mix": "Interpolate models into one.",
    "prune": "Shrink a model to a number of n-grams or a file size.",
    "classes": "Group words by the words around them.",
    "cluster": "Group documents by their words.",
    "classify": "Train and apply a Naive Bayes classifier.",
    "topics": "Train and evaluate a topic-adapted language model.",
    "lmplz": "Stand in for KenLM's lmplz in scripts.",
    "build_binary": "Stand in for KenLM's build_binary.",
    "query": "Stand in for KenLM's query.",
    "filter": "Stand in for KenLM's filter.",
    "ngram-count": "Stand in for SRILM's ngram-count.",
    "ngram": "Stand in for SRILM's ngram.",
    "compute-best-mix": "Stand in for SRILM's compute-best-mix.",
    "change-lm-vocab": "Stand in for SRILM's change-lm-vocab.",
    "stand-ins": "Put the stand-ins on PATH, under the tools' own names.",
}
_FAMILIES = {
    "train": ("count", "classes"),
    "score": ("evaluate", "predict", "generate"),
    "edit": ("mix", "prune", "convert"),
    "main": ("stand-ins",),
}
STAND_INS = {  # the module within `compat`, and the command's name there
    "lmplz": ("_kenlm.lmplz", "command"),
    "build_binary": ("_kenlm.build_binary", "command"),
    "query": ("_kenlm.query", "command"),
    "filter": ("_kenlm.filter", "command"),
    "ngram-count": ("_srilm.ngram_count", "command"),
    "ngram": ("_srilm.ngram", "ngram"),
    "compute-best-mix": ("_srilm.best_mix", "command"),
    "change-lm-vocab": ("_srilm.ngram", "change_lm_vocab"),
}
# Python's arguments whose options have another name in the commands.
_OTHER_NAMES = {
    "executor": ["scheduler"],
    "json": ["as_json"],
    "order": ["order", "orders"],
    "format": ["format", "text_format"],
    "Corpus(format": ["text_format"],
    "load(encoding": ["model_encoding", "encoding"],
}
_STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
_BROKEN_PIPE_STATUS = 141  # What a shell reports for a program that SIGPIPE ended.


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in STAND_INS:
            module, name = STAND_INS[cmd_name]
            return getattr(import_module(f"statnlp.compat.{module}"), name)
        if cmd_name not in COMMANDS:
            return None
        module = next((family for family, names in _FAMILIES.items() if cmd_name in names), cmd_name)
        return getattr(import_module(f"statnlp._cli.{module}"), f"{cmd_name.replace('-', '_')}_command")

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS:
            from difflib import get_close_matches

            if close := get_close_matches(args[0], list(COMMANDS), 1):
                ctx.fail(f"No such command {args[0]!r}; the nearest is {close[0]!r}.")
        return super().resolve_command(ctx, args)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))


@click.group("statnlp", cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="statnlp %(version)s")
def program() -> None:
    """Fast, exact n-gram language models and EM text clustering.

    \b
    Example:
      statnlp train corpus.txt --order 5 --out model.slm
      statnlp evaluate model.slm test.txt
    """


class _Stopped(KeyboardInterrupt):
    """A signal asked the program to stop. Unwinding removes the temporary files."""


def main() -> NoReturn:
    # BLAS starts a spinning thread for each core as NumPy loads, and the work here is in our own threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    received: list[int] = []

    def stop(number: int, _: Any) -> None:
        received.append(number)
        if len(received) == 1:  # A second signal would cut the cleaning up short.
            raise _Stopped
        if len(received) > 2:
            _die_by(received)

    def stop_again(unraisable: Any) -> None:
        """Python drops an exception that is raised in a finalizer, as many imports have."""
        if isinstance(unraisable.exc_value, _Stopped):
            threading.Timer(0.01, os.kill, (os.getpid(), received.pop())).start()
        else:
            sys.__unraisablehook__(unraisable)

    _prepare_standard_streams()
    atexit.register(_die_by, received)
    sys.unraisablehook = stop_again
    heeded = [number for number in _STOP_SIGNALS if signal.getsignal(number) is not signal.SIG_IGN]  # nohup
    try:
        for number in heeded:
            signal.signal(number, stop)
        status = run(sys.argv[1:])
        for number in heeded:
            signal.signal(number, signal.SIG_DFL)
    except BaseException as error:
        # An import that is interrupted may raise an error of its own.
        if not received and not isinstance(error, KeyboardInterrupt):
            raise
        status = 128 + signal.SIGINT
    if status:
        _drop_unwritable_output()
    gc.freeze()  # Spares the collection at exit.
    sys.exit(status)


def run(arguments: list[str]) -> int:
    """Run a command line and return its exit status. Faults and warnings are one line each."""

    def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
        tell(f"statnlp: warning: {_with_flags(str(message), arguments)}")

    with warnings.catch_warnings():
        warnings.simplefilter("default", StatNLPWarning)
        warnings.showwarning = show_warning
        try:
            with program.make_context("statnlp", arguments) as context:
                program.invoke(context)
            sys.stdout.flush()
        except click.exceptions.Exit as early:
            return early.exit_code
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            return error.exit_code
        except click.ClickException as error:
            where = getattr(error, "ctx", None)
            hint = f" See '{where.command_path} --help'." if where else ""
            return _fail(error.format_message().rstrip(".") + "." * bool(hint) + hint, error.exit_code)
        except BrokenPipeError:
            return _BROKEN_PIPE_STATUS
        except _ShardError as error:
            for failure in error.failures:
                _fail(_with_flags(failure, arguments), 1)
            return _fail(_with_flags(error.summary, arguments), 1)
        except StatNLPError as error:
            return _fail(_with_flags(str(error), arguments), 2 if isinstance(error, OptionError) else 1)
        except MemoryError:
            return _fail("out of memory; free some", 1)
        except OSError as error:
            if error.errno == errno.EBADF and not error.filename:
                return _fail("cannot write standard output: it is closed", 1)
            return _fail(f"{error.filename or 'cannot finish'}: {error.strerror or error}", 1)
    return 0


def _fail(message: str, status: int) -> int:
    tell(f"statnlp: error: {message}")
    return status


def _with_flags(message: str, arguments: list[str]) -> str:
    """The message with each `argument` or `argument=value` of Python's spelled as this command's flag."""
    command: Any = program
    for name in arguments[:2]:
        if isinstance(command, click.Group):
            command = command.get_command(click.Context(command), name)
    if hasattr(command, "with_flags"):  # A stand-in spells its own.
        return command.with_flags(message)
    options = {each.name: each for each in getattr(command, "params", ()) if isinstance(each, click.Option)}

    def flag_for(name: str, value: str | None) -> str | None:
        names = ["no_header"] if (name, value) == ("header", "False") else _OTHER_NAMES.get(name, [name])
        option = next((options[each] for each in names if each in options), None)
        if option is None or (name == "encoding" and "--model-encoding" in option.opts):
            return None
        if value == "False" and option.secondary_opts:
            return option.secondary_opts[0]
        return "/".join(option.opts) if value is None or option.is_flag else f"{option.opts[-1]} {value}"

    return with_flags(message, flag_for)


def _prepare_standard_streams() -> None:
    """Fill each closed one, or the next file opened would take its place.

    Input and output are opened the wrong way round, so that using them still fails.
    """
    for name, mode, access in (
        ("stdin", "r", os.O_WRONLY),
        ("stdout", "w", os.O_RDONLY),
        ("stderr", "w", os.O_WRONLY),
    ):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.open(os.devnull, access), mode))  # noqa: SIM115
    if sys.stdout.isatty():
        sys.stdout = io.TextIOWrapper(Terminal(sys.stdout.buffer), line_buffering=True)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")


def _drop_unwritable_output() -> None:
    """Keep Python from reporting, at exit, a failure to write that has been dealt with."""
    try:
        sys.stdout.flush()
    except OSError:
        with suppress(OSError):
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _die_by(signals: list[int]) -> None:
    """End by the signal itself, since only that makes a shell stop the script around us too."""
    if signals:
        signal.signal(signals[0], signal.SIG_DFL)
        signal.raise_signal(signals[0])


@click.command("stand-ins")
@click.argument("folder", metavar="DIR", type=click.Path(path_type=Path))
def stand_ins_command(folder: Path) -> None:
    """Write executables under KenLM's and SRILM's names, and a kenlm module, into DIR.

    It prints the two settings with which scripts, and their worker processes, run unchanged. It installs
    nothing else, and replaces only files that it wrote.

    \b
    Example:
      eval "$(statnlp stand-ins tools)"
    """
    from statnlp.compat._stand_in import write_launchers

    tell(f"Wrote {', '.join(write_launchers(folder, STAND_INS))} to {folder}")
    for variable in ("PATH", "PYTHONPATH"):
        print(safe(f'export {variable}={shlex.quote(str(folder.absolute()))}"${{{variable}:+:${variable}}}"'))
