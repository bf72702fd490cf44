"""What the commands that stream files say when they end."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from statnlp._cli.main import _with_flags
from statnlp._cli.printing import tell
from statnlp._streaming.shards import ShardError
from statnlp.errors import InputError


@contextmanager
def listing_bad_shards(*command: str) -> Iterator[None]:
    try:
        yield
    except ShardError as error:
        for failure in error.failures:
            tell(f"statnlp: error: {_with_flags(failure, [*command])}")
        raise InputError(error.summary) from None


def tell_summary(summary: Any, is_filtering: bool) -> None:
    if summary.reused:
        tell(f"Skipped {summary.reused:,} shard{'s' * (summary.reused > 1)} that an earlier run finished.")
    if is_filtering:
        share = summary.kept / max(1, summary.documents)
        tell(f"Kept {summary.kept:,} of {summary.documents:,} documents ({share:.1%}).")
