from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

class Records(NamedTuple):
    documents: bytes  # each followed by a line feed
    places: np.ndarray  # for each sound record: line, start, brace, end and text_end
    malformed: int
    first_malformed: tuple[int, int, int]  # the lines above it, its start and its end
    first_reserved: tuple[int, bytes] | None  # the lines above the first record with such a key, and the key

def read_records(
    text: bytes, field: bytes, reserved: Sequence[bytes], replace: bool, limited: bool = False
) -> Records: ...

class ArrayLines:
    is_closed: bool
    has_extra_data: bool
    def feed(self, text: bytes) -> bytes: ...
