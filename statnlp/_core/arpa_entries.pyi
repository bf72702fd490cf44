from typing import Any

import numpy as np

from statnlp._core.words import WordIndex

class BadEntry(ValueError): ...

def find_heading(text: bytes | memoryview) -> int: ...
def parse_entries(
    text: bytes | memoryview, order: int, index: WordIndex | None
) -> tuple[Any, np.ndarray, np.ndarray, np.ndarray, int, int]: ...
