"""The default text: dictionaries and manuals from Debian, downloaded and unpacked but never installed."""

import gzip
import re
import subprocess
import tempfile
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

_DICTIONARIES = ("dict-gcide", "dict-wn", "dict-foldoc")
_MANUALS = ("linux-doc", "python3-doc")
# A word keeps the marks inside it (don't, light-ship, GCIDE's Af*fect"ed); a run of other marks is one token.
_TOKEN = re.compile(r"""\w+(?:[-'./*"`]\w+)*|[^\w\s\x00-\x1f\x7f\ufeff\ufffd]+""")
_PARAGRAPH_END = re.compile(r"\n\s*\n|\n(?=\S.*\n {4}(?:n|v|adj|adv) 1:)")  # WordNet has no blank lines.
_SENTENCE_END = re.compile(r"(?<=[a-z]{3}[.!?])\s+(?=[A-Z])")


def sentences(packages: Path) -> Iterator[str]:
    """Yield the distinct sentences of the five packages, which are fetched unless the folder has them."""
    if len(list(packages.glob("*.deb"))) < len(_DICTIONARIES + _MANUALS):
        _download(packages)
    with tempfile.TemporaryDirectory(dir=packages) as unpacked:
        for package in sorted(packages.glob("*.deb")):
            subprocess.run(["dpkg-deb", "--extract", package, unpacked], check=True)
        yield from distinct_sentences(_documents(Path(unpacked) / "usr/share"))


def distinct_sentences(documents: Iterable[str]) -> Iterator[str]:
    """Split punctuation off, which leaves tools no `<s>` and no separator but the space to differ on."""
    seen = {""}
    for document in documents:
        for paragraph in _PARAGRAPH_END.split(unicodedata.normalize("NFC", document)):
            for sentence in _SENTENCE_END.split(paragraph):
                line = " ".join(_TOKEN.findall(sentence))
                if line not in seen:
                    seen.add(line)
                    yield line


def _download(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    # The manuals' packages are empty, and depend on the versioned ones that hold the text.
    listing = subprocess.run(["apt-cache", "depends", *_MANUALS], capture_output=True, text=True, check=True)
    versioned = re.findall(r"\b(?:linux-doc-[\d.]+|python3\.\d+-doc)\b", listing.stdout)
    subprocess.run(["apt-get", "download", *_DICTIONARIES, *versioned], cwd=folder, check=True)


def _documents(share: Path) -> Iterator[str]:
    for path in sorted(share.glob("dictd/*.dict.dz")):
        yield gzip.decompress(path.read_bytes()).decode(errors="replace")
    for path in sorted(share.glob("doc/*/html/_sources/**/*.txt")):
        yield path.read_text(encoding="utf-8", errors="replace")
