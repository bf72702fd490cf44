"""One JSON record in Python: its fields, and what is wrong with it. Texts are found by `read_records`."""

import json
import re
from typing import Any

from statnlp.errors import InputError

ABSENT = object()
_FIELD_REMEDY = "remove such records, or choose another with --field"
_UNSOUND = re.compile(r"[\0\ud800-\udfff]")


def parse_record(line: bytes) -> dict[str, Any]:
    try:
        record = json.loads(line.decode())
    except (ValueError, RecursionError) as error:
        reason = getattr(error, "msg", "it is too large or too deeply nested")
        raise InputError(f"this is not a JSON record ({reason}); JSON Lines has one object a line") from None
    if not isinstance(record, dict):
        raise InputError("this is not a JSON object; JSON Lines has one object a line")
    return record


def nested(record: dict[str, Any], name: str) -> Any:
    """The field of this name, or else the one that its dots lead to, or else ABSENT."""
    if name in record:
        return record[name]
    value: Any = record
    for key in name.split("."):
        if not isinstance(value, dict):
            return None if value is None else ABSENT
        value = value.get(key, ABSENT)
    return value


def record_problem(line: bytes, field: str, errors: str) -> str:
    """Why `read_records` refused this line of UTF-8, which Python's parser is better at saying."""
    if line.lstrip().startswith(b"["):
        return "this is an array, not a JSON object; write one object a line, as jq -c '.[]' does"
    try:
        record = parse_record(line)
    except InputError as error:
        return str(error)
    if (text := nested(record, field)) is ABSENT:
        fields = ", ".join(repr(name[:40]) for name in list(record)[:10]) or "none"
        return f"the record has no field {field!r} (it has {fields}); {_FIELD_REMEDY}"
    if not isinstance(text, str | None):
        return f"the field {field!r} is {json.dumps(text)[:40]}, not text; {_FIELD_REMEDY}"
    if errors != "replace" and _UNSOUND.search(text or ""):
        return "the text holds a NUL or half of a surrogate pair; go on with --errors replace"
    return "the record is too deeply nested, or holds too long a number"
