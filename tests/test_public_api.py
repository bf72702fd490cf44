"""Whatever is public is promised for good, so every change to it must show in public_api.txt.

After adding to the interface on purpose, rewrite that file: python tests/test_public_api.py
"""

import dataclasses
import enum
import inspect
import pkgutil
from importlib import import_module
from pathlib import Path

import click

import statnlp
from statnlp._cli.main import program

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = [
    "",
    ".errors",
    ".smoothing",
    ".evaluation",
    ".cluster",
    ".classify",
    ".topics",
    ".compat.kenlm",
    ".compat.ccnet",
]


def signature(function):
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        return ""
    parameters = inspect.signature(function).parameters.values()
    bare = [item.replace(annotation=item.empty) for item in parameters if item.name not in ("self", "_cls")]
    return str(inspect.Signature(bare))


def class_lines(name, kind):
    own = [base for base in kind.__mro__ if base.__module__.startswith("statnlp")]
    if issubclass(kind, BaseException):
        yield f"{name}: {', '.join(base.__name__ for base in kind.__bases__)}"
    elif issubclass(kind, enum.Enum):
        yield f"{name}: {', '.join(kind.__members__)}"
    else:
        makers = [vars(base)[key] for base in own for key in ("__init__", "__new__") if key in vars(base)]
        yield name + (signature(getattr(makers[0], "__func__", makers[0])) if makers else "")
        members = {member for base in own for member in vars(base)}
        members |= (
            {field.name for field in dataclasses.fields(kind)} if dataclasses.is_dataclass(kind) else set()
        )
        for member in sorted(members):
            # scikit-learn adds the set_*_request methods, depending on its version.
            if not member.startswith("_") and not member.endswith("_request"):
                yield f"{name}.{member}{signature(getattr(kind, member, None))}"


def python_lines():
    seen = {}
    for module in (import_module(f"statnlp{suffix}") for suffix in MODULES):
        for short in sorted(module.__all__):
            name, value = f"{module.__name__}.{short}", getattr(module, short)
            if seen.setdefault(id(value), name) != name:
                yield f"{name} = {seen[id(value)]}"
            else:
                yield from class_lines(name, value) if inspect.isclass(value) else [name + signature(value)]
    _, *methods = class_lines("statnlp.Model.vocabulary", type(statnlp.count(["a"]).vocabulary))
    yield from methods  # Its class, and so its constructor, is private.


def commands(name, command):
    yield name, command
    if isinstance(command, click.Group):
        for child in command.list_commands(None):
            yield from commands(f"{name} {child}", command.get_command(None, child))


def command_lines():
    for name, command in commands("statnlp", program):
        options = [item for item in command.params if isinstance(item, click.Option)]
        flags = [item.opts + item.secondary_opts for item in options]
        if parser := getattr(command, "parser", None):  # A stand-in reads its flags as the original does.
            flags += [action.option_strings for action in parser()._actions if action.option_strings]
        yield " ".join(["$", name, *sorted(map("/".join, flags))])


def interface():
    return [*python_lines(), *command_lines()]


def test_the_public_names_signatures_and_options_are_as_pinned():
    assert interface() == PINNED.read_text(encoding="utf-8").splitlines()


def test_every_command_and_subcommand_has_an_example():
    for name, command in commands("statnlp", program):
        text = command.parser().description if hasattr(command, "parser") else command.help
        assert name in text.partition("Example")[2], name


def test_no_other_module_offers_names():
    offered = set()
    for module in pkgutil.walk_packages(statnlp.__path__, "statnlp."):
        if "._" not in module.name and (not module.ispkg or hasattr(import_module(module.name), "__all__")):
            offered.add(module.name.removeprefix("statnlp"))
    assert offered == set(MODULES[1:])


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in interface()), encoding="utf-8")
