"""What the manual shows is promised. public_api.txt pins it, and docs/api.md describes every public name.

After changing the interface on purpose, give each new name a line in docs/api.md. Then run this file, which
rewrites public_api.txt and the signatures on that page: python tests/test_public_api.py
"""

import dataclasses
import enum
import inspect
import pkgutil
import re
from importlib import import_module
from pathlib import Path

import click

import statnlp
from statnlp._cli.main import program

ROOT = Path(__file__).parents[1]
PINNED, PAGE = ROOT / "tests/public_api.txt", ROOT / "docs/api.md"
MODULES = [
    "statnlp",
    "statnlp.errors",
    "statnlp.smoothing",
    "statnlp.evaluation",
    "statnlp.cluster",
    "statnlp.classify",
    "statnlp.topics",
    "statnlp.compat.kenlm",
    "statnlp.compat.ccnet",
]
SECTION = re.compile(r"^## `(.*)`\n(?:(?!## ).*\n)*", re.M)
HEAD = re.compile(r"^- (?:`[^`]+`,\s+)*`[^`]+`:", re.M)  # the names that an entry describes
NAME = re.compile(r"`([\w.]+)[^`]*`")


def signature(function):
    if not inspect.isfunction(function) and not inspect.ismethod(function):
        return ""
    parameters = []
    for item in inspect.signature(function).parameters.values():
        if shared := re.match(r"Unpack\[(\w+)\]", str(item.annotation)):
            names = function.__globals__[shared[1]].__annotations__
            parameters += [inspect.Parameter(name, item.KEYWORD_ONLY, default=None) for name in names]
        elif item.name != "self" and not item.name.startswith("_"):
            parameters.append(item.replace(annotation=item.empty))
    return re.sub(r"<([\w.]+): \d+>", r"\1", str(inspect.Signature(parameters)))


def class_names(name, kind):
    """The class and its members. Its fields show in its signature."""
    if issubclass(kind, BaseException | enum.Enum):
        return {name: ""}
    own = [base for base in kind.__mro__ if base.__module__.startswith("statnlp")]
    own = [base for base in own if base is kind or base is not statnlp.Model]  # which has entries of its own
    makers = [vars(base)[key] for base in own for key in ("__init__", "__new__") if key in vars(base)]
    names = {name: signature(getattr(makers[0], "__func__", makers[0])) if makers else ""}
    if names[name] == "()" and not dataclasses.is_dataclass(kind):  # Such a class is not made directly.
        names[name] = ""
    if issubclass(kind, statnlp.smoothing.Estimator) or name == "LanguageModel":
        return names
    fields = [each.name for each in dataclasses.fields(kind)] if dataclasses.is_dataclass(kind) else []
    fields += kind._fields if issubclass(kind, tuple) else ()
    members = {member for base in own for member in vars(base)} - set(fields)
    # scikit-learn adds the set_*_request methods, depending on its version.
    public = sorted(each for each in members if not each.startswith("_") and not each.endswith("_request"))
    return names | {f"{name}.{member}": signature(getattr(kind, member, None)) for member in public}


def public_names():
    """For each module, its names with their signatures. One that an earlier module offers has none."""
    modules, seen = {}, set()
    for module in map(import_module, MODULES):
        names = modules[module.__name__] = {}
        for name in sorted(module.__all__):
            value = getattr(module, name)
            if id(value) in seen:
                names[name] = ""
            else:
                names |= class_names(name, value) if inspect.isclass(value) else {name: signature(value)}
            seen.add(id(value))
    modules["statnlp"]["Model.vocabulary.index"] = signature(statnlp.count(["a"]).vocabulary.index)
    return modules


def commands(name, command):
    yield name, command
    if isinstance(command, click.Group):
        for child in command.list_commands(None):
            yield from commands(f"{name} {child}", command.get_command(None, child))


def command_lines():
    """Each command, with those of its flags that the manual shows."""
    manual = "".join(
        page.read_text(encoding="utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    )
    shown = set(re.findall(r"(?<![\w-])--?[A-Za-z][\w-]*", manual))
    for name, command in commands("statnlp", program):
        options = [item for item in command.params if isinstance(item, click.Option)]
        flags = [flag for item in options for flag in item.opts + item.secondary_opts]
        if parser := getattr(command, "parser", None):  # A stand-in reads its flags as the original does.
            flags += [flag for action in parser()._actions for flag in action.option_strings]
        yield " ".join(["$", name, *sorted(shown.intersection(flags))])


def interface():
    modules = public_names().items()
    return [
        *(f"{at}.{name}{call}" for at, names in modules for name, call in names.items()),
        *command_lines(),
    ]


def page_with_true_signatures():
    modules = public_names()

    def section(match):
        def signed(name):
            return f"`{name[1]}{modules[match[1]].get(name[1], '')}`"

        return HEAD.sub(lambda head: NAME.sub(signed, head[0]), match[0])

    return SECTION.sub(section, PAGE.read_text(encoding="utf-8"))


def test_the_public_names_signatures_and_options_are_as_pinned():
    assert interface() == PINNED.read_text(encoding="utf-8").splitlines()


def test_the_reference_describes_each_public_name_once_and_no_other():
    sections = SECTION.finditer(PAGE.read_text(encoding="utf-8"))
    described = {each[1]: sorted(NAME.findall("".join(HEAD.findall(each[0])))) for each in sections}
    assert described == {module: sorted(names) for module, names in public_names().items()}


def test_the_reference_has_the_true_signatures():
    assert PAGE.read_text(encoding="utf-8") == page_with_true_signatures()


def test_every_command_and_subcommand_has_an_example():
    for name, command in commands("statnlp", program):
        text = command.parser().description if hasattr(command, "parser") else command.help
        assert name in text.partition("Example")[2], name


def test_no_other_module_offers_names():
    offered = {"statnlp"}
    for module in pkgutil.walk_packages(statnlp.__path__, "statnlp."):
        if "._" not in module.name and (not module.ispkg or hasattr(import_module(module.name), "__all__")):
            offered.add(module.name)
    assert offered == set(MODULES)


if __name__ == "__main__":
    PAGE.write_text(page_with_true_signatures(), encoding="utf-8")
    PINNED.write_text("".join(f"{line}\n" for line in interface()), encoding="utf-8")
