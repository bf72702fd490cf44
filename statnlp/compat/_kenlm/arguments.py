"""What the stand-ins for KenLM's programs share: C's and Boost's reading of arguments, and safeguards."""

import argparse
import getopt
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from statnlp._runtime.input import open_input
from statnlp._runtime.machine import parse_budget
from statnlp.compat._stand_in import Parser
from statnlp.errors import StatNLPError


class _Parser(Parser):
    """argparse declares the flags and prints the help, but does not split the arguments.

    The arguments that belong to no flag become `words`.
    """

    def apply(self, flags: argparse.Namespace, flag: str, texts: list[str]) -> None:
        action: Any = self._option_string_actions[flag]
        try:
            values = list(map(action.type or str, texts))
        except (argparse.ArgumentTypeError, ValueError) as error:
            self.error(f"{flag}: {error}")
        if action.choices and values[0] not in action.choices:
            self.error(f"{flag} takes {', '.join(action.choices)}, not {values[0]!r}")
        is_list = action.nargs in ("+", "*")
        action(self, flags, values if is_list else values[0] if values else action.const, flag)

    def defaults(self) -> argparse.Namespace:
        return argparse.Namespace(words=[], **{action.dest: action.default for action in self._actions})


class GetoptParser(_Parser):
    """As glibc's getopt: flags may be joined or stand anywhere, and a flag's value may look like a flag."""

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        flags, actions = self.defaults(), self._option_string_actions
        letters = "".join(flag[1] + ":" * (actions[flag].nargs != 0) for flag in actions if len(flag) == 2)
        try:
            pairs, flags.words = getopt.gnu_getopt(args, letters, ["help"])
        except getopt.GetoptError as error:
            self.error(error.msg)
        for flag, value in pairs:
            self.apply(flags, flag, [value])
        return flags


class BoostParser(_Parser):
    """As Boost's program_options, but a flag may be repeated, and a list skips an empty argument."""

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        flags, given = self.defaults(), set()
        for flag, values in self._split(list(args), flags.words):
            given.add(self._option_string_actions[flag].dest)
            self.apply(flags, flag, values)
        for action in self._actions:
            if action.required and action.dest not in given:
                self.error(f"{action.option_strings[-1]} is required")
        return flags

    def _split(self, rest: list[str], strays: list[str]) -> Iterator[tuple[str, list[str]]]:
        actions = self._option_string_actions
        while rest and (word := rest.pop(0)) != "--":
            if not _is_flag(word):
                strays.append(word)
                continue
            flag, values = self._flag(word)
            count = actions[flag].nargs
            if count == 0 and values:
                self.error(f"{flag} takes no value")
            if count in (None, "+") and not values:
                # Any word can be the value, except one of the short flags.
                if not rest or (len(rest[0]) == 2 and rest[0] in actions):
                    self.error(f"{flag} needs a value")
                values.append(rest.pop(0))
            while rest and not _is_flag(rest[0]) and (count in ("+", "*") or (count == "?" and not values)):
                values += filter(None, [rest.pop(0)])
            yield flag, values
        strays += rest

    def _flag(self, word: str) -> tuple[str, list[str]]:
        """The flag's whole name, and any value that is joined to it."""
        name, equals, value = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        found = [flag for flag in self._option_string_actions if flag.startswith(name)]
        if len(found) != 1:
            self.error(f"{name} could be {' or '.join(found)}" if found else f"there is no flag {name}")
        if equals and not value:
            self.error(f"{name} needs a value after =")
        return found[0], [value] if value else []


def _is_flag(word: str) -> bool:
    return word.startswith("-") and word != "-"


def unsigned(text: str) -> int:
    """As Boost reads a 64-bit number: a negative one wraps around."""
    if not re.fullmatch(r"[+-]?[0-9]+", text) or abs(int(text)) >> 64:
        raise ValueError(f"{text!r} is not a whole number")
    return int(text) % 2**64


def size(text: str) -> int:
    """Bytes, from a size as GNU sort takes it: a bare number is in K."""
    match = re.fullmatch(r"\s*([+-]?(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d+)?)\s*([%bkmgtpezy]?)\s*", text.lower())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 500M, 4G or 50%")
    unit = parse_budget("100%") / 100 if match[2] == "%" else 1024 ** "bkmgtpezy".index(match[2] or "k")
    return int(min(max(float(match[1]) * unit, 0), 2**62))


def is_arpa_file(path: str) -> bool:
    """Whether this is a regular file, compressed or not, with ARPA's header."""
    if path != "-" and os.path.isfile(path):
        with suppress(StatNLPError), open_input(path) as stream:
            return bool(re.search(rb"\\data\\\s+ngram\s*1\s*=", stream.read(1 << 20)))
    return False
