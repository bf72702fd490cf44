// Hash tables from words to ids. Short words lie in their slot, so that most look-ups touch one cache line.
#pragma once
#include <algorithm>
#include <cstdint>
#include <cstring>
#include <vector>

#include "base/simd.hpp"

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "statnlp needs a little-endian machine");

namespace statnlp {

constexpr uint32_t UNK = 0, BOS = 1, EOS = 2, NO_WORD = UINT32_MAX;
constexpr size_t INLINE_BYTES = 11;

struct WordSlot {
    uint64_t head;  // the first 8 bytes, or a long word's hash
    uint32_t tail;  // 3 more bytes and the length; 0 in an empty slot
    uint32_t id;
};

inline uint64_t load64(const void* bytes) {
    uint64_t value;
    std::memcpy(&value, bytes, 8);
    return value;
}

inline uint64_t mix(uint64_t a, uint64_t b) {
    __uint128_t product = __uint128_t(a ^ 0x9E3779B97F4A7C15) * (b ^ 0xD6E8FEB86659FD93);
    return uint64_t(product) ^ uint64_t(product >> 64);
}

// A word as a slot holds it. Model files store slots, so this function and `hash` are part of their format.
struct WordKey {
    uint64_t head;
    uint32_t tail;

    WordKey() = default;

    // `readable` is how many bytes may be read from `word` on.
    WordKey(const uint8_t* word, size_t length, size_t readable) {
        if (length > INLINE_BYTES) {
            head = length;
            for (size_t at = 0; at + 8 < length; at += 8) head = mix(head + load64(word + at), at);
            head = mix(head + load64(word + length - 8), length);
            tail = 0xFF000000 | uint32_t(length);
            return;
        }
        uint8_t padded[16];
        if (readable < 16) {
            std::memset(padded, 0, 16);
            word = static_cast<const uint8_t*>(std::memcpy(padded, word, length));
        }
        static constexpr uint8_t ones[32] = {255, 255, 255, 255, 255, 255, 255, 255, 255, 255, 255};
        const uint8_t* mask = ones + INLINE_BYTES - length;
        head = load64(word) & load64(mask);
        tail = uint32_t(load64(word + 8) & load64(mask + 8)) | uint32_t(length) << 24;
    }

    uint64_t hash() const { return mix(head, tail) * 0x9E3779B97F4A7C15; }
};

// Words one after another, each followed by a line feed.
struct WordList {
    const uint8_t* text;
    const uint64_t* offsets;  // size + 1 of them
    uint64_t text_size, size;

    const uint8_t* word(size_t id) const { return text + offsets[id]; }
    size_t length(size_t id) const { return offsets[id + 1] - offsets[id] - 1; }
    WordKey key(size_t id) const { return WordKey(word(id), length(id), text_size - offsets[id]); }

    // Safe on a damaged file.
    bool holds(size_t id, const uint8_t* other, size_t other_length) const {
        return id < size && offsets[id] < text_size && other_length <= text_size - offsets[id] &&
               !std::memcmp(word(id), other, other_length);
    }
};

inline size_t home_slot(uint64_t hash, size_t slot_count) { return (__uint128_t(hash) * slot_count) >> 64; }

inline void place(WordSlot* slots, size_t slot_count, size_t at, const WordSlot& slot) {
    while (slots[at].tail) at = at + 1 == slot_count ? 0 : at + 1;
    slots[at] = slot;
}

struct WordTable {
    WordList words;
    const WordSlot* slots;
    uint64_t slot_count;

    size_t home(const WordKey& key) const { return home_slot(key.hash(), slot_count); }

    // The word's id, or NO_WORD. Safe on a damaged file.
    uint32_t find(const WordKey& key, size_t at, const uint8_t* word, size_t length) const {
        for (size_t probes = slot_count; probes && slots[at].tail; --probes) {
            const WordSlot& slot = slots[at];
            if (!((slot.head ^ key.head) | (slot.tail ^ key.tail)) &&
                (length <= INLINE_BYTES ? slot.id < words.size : words.holds(slot.id, word, length)))
                return slot.id;
            at = at + 1 == slot_count ? 0 : at + 1;
        }
        return NO_WORD;
    }

    uint32_t find(const uint8_t* word, size_t length) const {
        WordKey key(word, length, length);
        return find(key, home(key), word, length);
    }
};

// Calls visit(id, key, home) for each word, having prefetched its home slot.
template <class Visit>
void visit_words(const WordList& words, const WordTable& table, const uint32_t* ids, Visit visit) {
    constexpr size_t BATCH = 64;
    WordKey keys[BATCH];
    for (size_t first = 0; first < words.size; first += BATCH) {
        size_t count = std::min<size_t>(BATCH, words.size - first);
        for (size_t i = 0; ids && i < count; ++i) prefetch(words.offsets + ids[first + i]);
        for (size_t i = 0; ids && i < count; ++i) prefetch(words.word(ids[first + i]));
        for (size_t i = 0; i < count; ++i) {
            keys[i] = words.key(ids ? ids[first + i] : first + i);
            prefetch(table.slots + table.home(keys[i]));
        }
        for (size_t i = 0; i < count; ++i) visit(ids ? ids[first + i] : first + i, keys[i], table.home(keys[i]));
    }
}

// Fills zeroed slots, which must outnumber the words, in the order of `ids` if there are any. The first get their homes.
inline void fill_slots(const WordList& words, WordSlot* slots, size_t slot_count, const uint32_t* ids = nullptr) {
    visit_words(words, {words, slots, slot_count}, ids, [&](size_t id, const WordKey& key, size_t home) {
        place(slots, slot_count, home, {key.head, key.tail, uint32_t(id)});
    });
}

inline void find_words(const WordTable& table, const WordList& words, uint32_t* ids) {
    visit_words(words, table, nullptr, [&](size_t i, const WordKey& key, size_t home) {
        ids[i] = table.find(key, home, words.word(i), words.length(i));
    });
}

// A table that gives each new word the next id.
class GrowingWordTable {
  public:
    WordTable table{};

    GrowingWordTable() : offsets_(1), slots_(1024) { refresh(); }
    GrowingWordTable(const GrowingWordTable&) = delete;

    // Makes room, so that home slots stay valid while `count` words are added.
    void reserve(size_t count) {
        size_t slot_count = slots_.size();
        while (3 * (table.words.size + count) > 2 * slot_count) slot_count *= 2;
        if (slot_count == slots_.size()) return;
        std::vector<WordSlot> larger(slot_count);
        for (const WordSlot& slot : slots_) {
            if (!slot.tail) continue;
            WordKey key;
            key.head = slot.head, key.tail = slot.tail;
            place(larger.data(), slot_count, home_slot(key.hash(), slot_count), slot);
        }
        slots_.swap(larger);
        refresh();
    }

    uint32_t add(const WordKey& key, size_t home, const uint8_t* word, size_t length) {
        uint32_t id = table.find(key, home, word, length);
        return id != NO_WORD ? id : insert(key, home, word, length);
    }

    void add_all(const WordList& words, uint32_t* ids) {
        reserve(words.size);
        visit_words(words, table, nullptr, [&](size_t i, const WordKey& key, size_t home) {
            ids[i] = add(key, home, words.word(i), words.length(i));
        });
    }

  private:
    std::vector<uint8_t> text_;
    std::vector<uint64_t> offsets_;
    std::vector<WordSlot> slots_;

    __attribute__((noinline)) uint32_t insert(const WordKey& key, size_t home, const uint8_t* word, size_t length) {
        uint32_t id = uint32_t(table.words.size);
        text_.insert(text_.end(), word, word + length);
        text_.push_back('\n');
        offsets_.push_back(text_.size());
        place(slots_.data(), slots_.size(), home, {key.head, key.tail, id});
        refresh();
        return id;
    }

    void refresh() {
        table = {{text_.data(), offsets_.data(), text_.size(), offsets_.size() - 1}, slots_.data(), slots_.size()};
    }
};

}  // namespace statnlp
