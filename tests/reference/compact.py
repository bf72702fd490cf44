"""A slow reader of compact models, written from docs/file-layouts.md alone."""

import json
import math
import struct


def number(data, at, size):
    return int.from_bytes(data[at : at + size], "little")


def sections_of(content):
    position = 24 + number(content, 16, 4)
    header, sections = json.loads(content[24:position]), {}
    for section in header["sections"]:
        data = content[position : position + section["size"]]
        size = {"uint32": 4, "uint64": 8}.get(section["encoding"])
        sections[section["name"]] = (
            [number(data, at, size) for at in range(0, len(data), size)] if size else data
        )
        position += 64 * math.ceil(section["size"] / 64)
    return header["settings"], sections


def words_of(text):
    words, at = [b""], 0
    while at < len(text):
        shared, length, shift, at = text[at], 0, 0, at + 1
        while not shift or text[at - 1] >= 128:
            length, shift, at = length | (text[at] & 127) << shift, shift + 7, at + 1
        words.append(words[-1][:shared] + text[at : at + length])
        at += length
    return [word.decode() for word in words[1:]]


def field_of(block, field):
    """Each slot's item or None, and the bytes after the items."""
    at, width = divmod(number(block, 1 + 2 * field, 2), 64)
    mask = 2**64 - 1
    if block[0] >> field & 1:
        mask, at = number(block, at, 8), at + 8
    size = math.ceil(mask.bit_count() * width / 8)
    bits = number(block, at, size)
    items = (bits >> width * place & 2**width - 1 for place in range(64))
    return [next(items) if mask >> slot & 1 else None for slot in range(64)], block[at + size :]


def floats_of(block, field, table, count):
    """For each slot, a tuple of `count` floats."""
    items, literals = field_of(block, field)
    for code in (item or 0 for item in items):
        if code < len(table):
            bits = table[code]
        elif not table and count == 1:
            bits = ((0xC1800000 if field == 1 else 0) - code) % 2**32
        else:
            bits = number(literals, 4 * count * (code - len(table)), 4 * count)
        yield struct.unpack(f"<{count}f", bits.to_bytes(4 * count, "little"))


def children_of(block):
    """For each slot, the range of its children."""
    first, total = number(block, 9, 6), 0
    for item in field_of(block, 2)[0]:
        count, total = (block[0] >> 4 & 1, total) if item is None else (item - total, item)
        yield range(first, first + count)
        first += count


def log10(value):
    return math.log10(value) if value else -math.inf


def read_compact(content):
    """{n-gram: (log10 probability, log10 back-off)}"""
    settings, sections = sections_of(content)
    words, sizes = words_of(sections["vocabulary.text"]), settings["ngram_counts"]
    has_parts, entries = settings["values"] == "parts", {}
    followers, values, weights, children = {(): words}, {}, {}, {(): range(len(words))}
    for order in range(1, len(sizes) + 1):
        blocks = [sections["blocks"][at : at + 2048] for at in sections[f"{order}.positions"]]
        ranks = [item or 0 for block in blocks for item in field_of(block, 0)[0]]
        stored = [each for block in blocks for (each,) in floats_of(block, 1, sections[f"{order}.values"], 1)]
        if order < len(sizes):
            table = sections[f"{order}.histories"]
            histories = [each for block in blocks for each in floats_of(block, 3, table, 1 + has_parts)]
            ranges = [each for block in blocks for each in children_of(block)]
        shorter, children = children, {}
        for history, nodes in shorter.items():
            if history:
                followers[history] = [followers[history[1:]][ranks[node]] for node in nodes]
            for node, word in zip(nodes, followers[history], strict=True):
                ngram, value, backoff = (*history, word), stored[node], 0
                if has_parts and history:
                    scale, gamma = weights[history]
                    value = value * scale + gamma * values[ngram[1:]]
                if order < len(sizes):
                    weights[ngram], children[ngram] = histories[node], ranges[node]
                    backoff = log10(histories[node][1]) if has_parts else histories[node][0]
                values[ngram], entries[ngram] = value, (log10(value) if has_parts else value, backoff)
    return entries
