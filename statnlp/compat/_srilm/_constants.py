"""The files of -gtN and -knN: an order's cut-off and discounting constants, as lines of a name and a value.

A file that serves several orders has a line `order N` above those of each. Without such lines, the same
values serve every order.
"""

from collections.abc import Mapping

from statnlp.compat._srilm._text import ByteText
from statnlp.errors import InputError
from statnlp.smoothing._per_order import Method

_KNESER_NEY = {"kneser-ney": ["discount1"], "modified-kneser-ney": ["discount1", "discount2", "discount3+"]}


def constants_text(methods: Mapping[int, Method]) -> bytes:
    """`methods` are by order, and have their `constants`."""
    lines = []
    for order, method in methods.items():
        constants = method.constants or ()
        lines += [f"order {order}"] * (len(methods) > 1) + [f"mincount {method.least_count}"]
        lines += [f"maxcount {len(constants)}"] * (method.kind == "katz")
        names = _KNESER_NEY.get(method.kind) or [f"discount {r + 1}" for r in range(len(constants))]
        lines += [f"{name} {value}" for name, value in zip(names, constants, strict=True)]
    return "".join(f"{line}\n" for line in lines).encode()


def with_constants(method: Method, path: str, order: int) -> Method:
    """The method with the file's cut-off and constants."""
    text, values, applies = ByteText([path]), {}, True
    for number, (*name, value) in text.fields():
        if name == ["order"]:
            applies = value == str(order)
        elif applies:
            try:
                values[" ".join(name)] = float(value)
            except ValueError:
                raise InputError(f"{text.name}, line {number}: {value[:40]!r} is not a number") from None

    def take(name: str, most: float) -> float:
        if name not in values or not 0 <= values[name] <= most:
            raise InputError(
                f"{text.name} has no {name} from 0 to {most:g} for order {order}; "
                "to write such a file, run the same command without -lm"
            )
        return values[name]

    if method.kind == "katz":
        constants = [take(f"discount {r + 1}", 1) for r in range(int(take("maxcount", 1e6)))]
    else:
        constants = [take(name, count) for count, name in enumerate(_KNESER_NEY[method.kind], 1)]
    least = int(take("mincount", 1e18)) if "mincount" in values else method.least_count
    return method._replace(least_count=least, constants=constants)
