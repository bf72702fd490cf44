"""A slow reader of hashed models, written from docs/file-layouts.md alone."""

import struct

from .compact import sections_of

WORD = 2**32


def read_hashed(content):
    """{n-gram: (log10 probability, log10 back-off)}, found by trying every word after every history."""
    settings, sections = sections_of(content)
    words = sections["vocabulary.text"].decode().split("\n")[:-1]
    values = list(struct.iter_unpack("<2f", sections["1.values"]))
    entries = {(word,): pair for word, pair in zip(words, values, strict=True)}
    nodes = {(word,): (node, sections["1.children"][node]) for node, word in enumerate(words)}
    history_bits = (len(words) - 1).bit_length()
    for order, homes in enumerate(settings["homes"], 2):
        lines, slots = sections[f"{order}.lines"], 7 if order == len(settings["ngram_counts"]) else 5
        longer = {}
        for history, (node, has_children) in nodes.items():
            size = len(longer)
            for word_id, word in enumerate(words):
                if found := find(lines, slots, homes, history_bits, node, word_id):
                    longer[(*history, word)], entries[(*history, word)] = found
            assert has_children == (len(longer) > size)
        nodes, history_bits = longer, (8 * len(lines) // 64 - 1).bit_length()
    return entries


def find(lines, slots, homes, history_bits, node, word):
    """The n-gram's node and whether it has children, and its two values."""
    low_bits = max(0, history_bits - (homes.bit_length() - 1))
    tag = 1 << 28 | word << low_bits | node % 2**low_bits
    factor = (0x9E3779B9 >> (32 - history_bits) | 1) << (32 - history_bits)
    x = tag * 0x9E3779B1 % WORD
    home = (node * factor + (x ^ x >> 15) * 0x85EBCA6B) % WORD * homes >> 32
    flag = tag * 0x2545F4C0 % WORD * 27 >> 32
    for distance in range(15):
        line = home + 14 * (home // 16384) + distance
        cells = struct.unpack_from(f"<{slots + 1}I{15 - slots}f", lines, 64 * line)
        tags, flags, values = cells[:slots], cells[slots], cells[slots + 1 :]
        if (stored := tag + (distance << 28)) in tags:
            slot = tags.index(stored)
            backoff = values[5 + slot] if slots == 5 else 0
            return (8 * line + slot, flags >> (27 + slot) & 1), (values[slot], backoff)
        if not flags >> flag & 1:
            break
    return None
