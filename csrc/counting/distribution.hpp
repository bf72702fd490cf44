// Counting n-grams by one stable distribution an order.
//
// Suppose that all occurrences of k-grams lie in trie order. Distribute them stably by the word before each, and the
// occurrences of (k+1)-grams lie in trie order. An occurrence is a record that knows the node of the k-gram which it
// came from, so one pass over an order gives its n-grams, counts, suffix links and adjusted counts.
//
// A distribution takes two steps, each of which stays in cache: to the word's shard, which is a range of words, and
// then, as the shard is read, to the word's place in it.
#pragma once
#include <memory>
#include <utility>

#include "counting/record_store.hpp"
#include "text/word_table.hpp"

namespace statnlp {

// Where a pass writes one order. Each array has an item for each n-gram, and starts as zeros, unless it says otherwise.
struct OrderColumns {
    uint32_t* counts;
    uint32_t* more_counts;  // null, or a second place for them
    uint32_t* adjusted;     // null if unwanted; unused at the top order
    uint32_t* words;        // This and the rest are unused for unigrams.
    uint32_t* links;        // null if unwanted
    uint32_t* offsets;      // comes with each history's count, which gives way to its first n-gram
    const uint32_t* history_words;  // null for bigrams
};

class Distribution {
  public:
    std::atomic<bool> is_cancelled{false};
    std::atomic<uint64_t> records_read{0};

    // Shard s has the words from firsts[s] to firsts[s + 1], at most 2^16, and <s> has one to itself.
    Distribution(size_t top_order, size_t tokens, size_t threads, std::vector<uint32_t> firsts, std::vector<uint32_t> group_of)
        : top_order_(top_order), tokens_(tokens), threads_(threads), firsts_(std::move(firsts)), group_of_(std::move(group_of)) {
        for (size_t shard = 0; shard < shards(); ++shard)
            while (width(shard) > size_t(1) << place_bits_) ++place_bits_;
        while (shards() << place_bits_ > uint64_t(1) << 8 * word_bytes_) ++word_bytes_;
        nodes_ = firsts_;
    }

    // The most that the records take while this order is counted; order 0 is the reading of tokens.
    size_t most_bytes(size_t order) const {
        size_t bytes = 0;
        for (size_t held = std::max<size_t>(order, 1); held <= std::min(order + 1, top_order_); ++held)
            bytes += RecordStore::most_bytes(layout(held).bytes * tokens_, threads_, shards(), group_of_.back() + 1);
        return bytes;
    }

    void start() {
        codes_.resize(firsts_.back());
        for (size_t shard = 0; shard < shards(); ++shard)
            for (size_t place = 0; place < width(shard); ++place) codes_[firsts_[shard] + place] = shard << place_bits_ | place;
        longer_ = store_for(1, tokens_);
    }

    // Makes a record of each token from `first` on. Those before it are the words that lead up to it.
    void add_tokens(size_t thread, const uint32_t* tokens, size_t first, size_t size) {
        const size_t word_bytes = word_bytes_, bytes = longer_->record_bytes, before = top_order_ - 1;
        const Coding coding = this->coding();
        RecordStore::Tail* const tails = longer_->tails(thread);
        // The codes of a batch and of the words before it, from the last to the first
        uint8_t backwards[4 * (BATCH + MAX_ORDER) + 2 * RecordStore::SLACK] = {};
        for (size_t start = first; start < size; start += BATCH) {
            const size_t count = std::min(BATCH, size - start), last = start + count - 1;
            for (size_t i = 0; i < count + std::min(before, start); ++i) {
                prefetch(&codes_[tokens[std::min(last - i + BATCH, size - 1)]]);
                store(backwards + i * word_bytes, codes_[tokens[last - i]]);
            }
            for (size_t i = count; i--;) {
                const uint8_t* const word = backwards + i * word_bytes;
                const uint32_t code = coding.read(word), shard = coding.shard(code);
                uint8_t* const record = longer_->append(thread, shard, tails[shard], bytes);
                store(record, uint16_t(coding.place(code)));
                copy_words(record + PLACE_BYTES, word + word_bytes, before * word_bytes);
            }
        }
    }

    // Turns to the next order, once every thread has finished the last. Returns its number of n-grams.
    size_t next_order() {
        codes_ = std::vector<uint32_t>();
        records_ = std::move(longer_);
        if (++order_ > 1) {
            histories_ = nodes_;
            for (size_t shard = 0; shard < shards(); ++shard) nodes_[shard + 1] = nodes_[shard] + records_->ngrams(shard);
        }
        std::vector<uint64_t> work(shards() + 1);
        size_t total = 0;
        for (size_t shard = 0; shard < shards(); ++shard) {
            total += records_->records(shard);
            work[shard + 1] = work[shard] + cost(shard);
        }
        cuts_.assign(threads_ + 1, shards());
        for (size_t thread = 0, shard = 0; thread < threads_; cuts_[thread++] = shard)
            while (shard < shards() && (work[shard] + work[shard + 1]) * threads_ < 2 * work.back() * thread) ++shard;
        if (order_ < top_order_) longer_ = store_for(order_ + 1, total);
        else pool_.expect(0);
        return nodes_.back();
    }

    // One thread's share of the order.
    void count(size_t thread, const OrderColumns& columns) {
        Pass pass(*this, thread, columns);
        for (size_t shard = cuts_[thread]; shard < cuts_[thread + 1] && !is_cancelled; ++shard) pass.count_shard(shard);
    }

  private:
    static constexpr size_t BATCH = 256, MAX_ORDER = 32, PLACE_BYTES = 2, LINK_BYTES = 4;

    const size_t top_order_, tokens_, threads_;
    const std::vector<uint32_t> firsts_, group_of_;
    size_t place_bits_ = 0, word_bytes_ = 1, order_ = 0;
    std::vector<uint32_t> codes_;              // by word
    std::vector<uint32_t> nodes_, histories_;  // each shard's first node, in this order and in the one below
    std::vector<size_t> cuts_;                 // each thread's first shard
    SlabPool pool_;
    std::unique_ptr<RecordStore> records_, longer_;  // of this order, and of the next

    // A record holds its first word's place, its suffix's node, its last word, and the codes of the words before it
    // that higher orders will need, nearest first. A unigram has no suffix, and a bigram's is its last word.
    // The top order looks its last words up instead, since its records are made when memory is at its peak.
    struct Layout {
        size_t last_word, before, bytes;
    };

    Layout layout(size_t order) const {
        const size_t before = PLACE_BYTES + (order > 1) * LINK_BYTES + (order > 2 && order < top_order_) * word_bytes_;
        return {PLACE_BYTES + (order > 2) * LINK_BYTES, before, before + (top_order_ - order) * word_bytes_};
    }

    // A word's code is its shard and its place, in as few bytes as hold them all.
    struct Coding {
        uint32_t mask, place_bits;

        uint32_t read(const uint8_t* bytes) const {
            uint32_t value;
            std::memcpy(&value, bytes, 4);
            return value & mask;
        }
        uint32_t shard(uint32_t code) const { return code >> place_bits; }
        uint32_t place(uint32_t code) const { return code & ((1u << place_bits) - 1); }
    };

    Coding coding() const { return {uint32_t((uint64_t(1) << 8 * word_bytes_) - 1), uint32_t(place_bits_)}; }
    size_t shards() const { return firsts_.size() - 1; }
    size_t width(size_t shard) const { return firsts_[shard + 1] - firsts_[shard]; }
    bool is_extended(size_t shard) const { return order_ < top_order_ && firsts_[shard] != BOS; }

    // About how long a shard takes, in parts for reading, sorting and distributing records, and for writing n-grams.
    uint64_t cost(size_t shard) const {
        const size_t each = 3 + 3 * (width(shard) > 1) + 5 * is_extended(shard);
        return each * records_->records(shard) + 4 * size_t(nodes_[shard + 1] - nodes_[shard]);
    }

    std::unique_ptr<RecordStore> store_for(size_t order, size_t expected) {
        return std::make_unique<RecordStore>(pool_, layout(order).bytes, expected, threads_, group_of_);
    }

    template <class Value>
    static void store(uint8_t* place, Value value) {
        std::memcpy(place, &value, sizeof value);
    }

    // Copies of a fixed size are much the fastest, so this may go up to SLACK bytes too far.
    static void copy_words(uint8_t* to, const uint8_t* from, size_t bytes) {
        constexpr size_t STEP = RecordStore::SLACK;
        std::memcpy(to, from, STEP);
        for (size_t at = STEP; __builtin_expect(at < bytes, 0); at += STEP) std::memcpy(to + at, from + at, STEP);
    }

    // What one thread does for one order.
    class Pass {
      public:
        Pass(Distribution& whole, size_t thread, const OrderColumns& columns)
            : whole_(whole), thread_(thread), out_(columns), layout_(whole.layout(whole.order_)),
              last_seen_(whole.longer_ ? whole.firsts_.back() : 0, NO_WORD) {}

        void count_shard(size_t shard) {
            const uint32_t first = whole_.nodes_[shard], end = whole_.nodes_[shard + 1];
            shard_ = shard, key_ = UINT64_MAX, node_ = first - 1, history_starts_in_ = 0;
            if (whole_.order_ > 1) history_ = whole_.histories_[shard], history_end_ = whole_.histories_[shard + 1];
            whole_.width(shard) == 1 ? read_as_they_lie() : read_by_place();
            whole_.records_->finish_reading(shard);
            while (history_ < history_end_) out_.offsets[history_++] = end;
            if (out_.more_counts) std::copy(out_.counts + first, out_.counts + end, out_.more_counts + first);
            // Nothing comes before <s>, so n-grams that start with it keep their counts.
            if (out_.adjusted && whole_.firsts_[shard] == BOS) std::copy(out_.counts + first, out_.counts + end, out_.adjusted + first);
        }

      private:
        using Record = const uint8_t*;
        static constexpr size_t AHEAD = 16;

        Distribution& whole_;
        const size_t thread_;
        const OrderColumns out_;
        const Layout layout_;
        std::vector<uint32_t> last_seen_;  // for each word, the last node that it came before
        std::vector<uint32_t> starts_;
        std::vector<Record> sorted_;
        size_t shard_ = 0, unreported_ = 0;
        // Of the last record: what tells its n-gram from its neighbours, its node, and its count so far
        uint64_t key_ = 0;
        uint32_t node_ = 0, count_ = 0;
        // The next history that lacks its offset, and the number of records before its first
        size_t history_ = 0, history_end_ = 0, history_starts_in_ = 0;

        void read_as_they_lie() {
            Record batch[BATCH];
            size_t size = 0;
            whole_.records_->read(shard_, [&](Record record) {
                batch[size++] = record;
                if (size == BATCH) count_batch(batch, std::exchange(size, 0), 0);
            });
            count_batch(batch, size, 0);
        }

        // A counting sort of pointers. The records stay where they are, which by then is in the cache.
        void read_by_place() {
            auto place = [](Record record) { return uint16_t(load64(record)); };
            starts_.assign(whole_.width(shard_), 0);
            uint32_t* const starts = starts_.data();
            whole_.records_->read(shard_, [&](Record record) { ++starts[place(record)]; });
            size_t size = 0;
            for (uint32_t& start : starts_) size += std::exchange(start, size);
            if (sorted_.size() < size + AHEAD) sorted_.resize(size + AHEAD);
            Record* const sorted = sorted_.data();
            whole_.records_->read(shard_, [&](Record record) { sorted[starts[place(record)]++] = record; });
            for (size_t at = 0; at < size; at += BATCH) count_batch(sorted + at, std::min(BATCH, size - at), AHEAD);
        }

        // `ahead` more pointers may be read, to prefetch their records.
        __attribute__((noinline)) void count_batch(const Record* records, size_t size, size_t ahead) {
            if (!size || whole_.is_cancelled.load(std::memory_order_relaxed)) return;
            uint32_t nodes[BATCH];
            if (whole_.order_ == 1) {
                count_words(records, size, ahead, nodes);
            } else {
                const bool looks_up = whole_.order_ > 2 && whole_.order_ == whole_.top_order_;
                looks_up ? count_ngrams<true>(records, size, ahead, nodes) : count_ngrams<false>(records, size, ahead, nodes);
                find_offsets(nodes, size);
            }
            if (whole_.is_extended(shard_)) extend(records, size, nodes);
            if ((unreported_ += size) >= 1 << 16) whole_.records_read += std::exchange(unreported_, 0);
        }

        void count_words(const Record* records, size_t size, size_t ahead, uint32_t* nodes) {
            const uint32_t first = whole_.firsts_[shard_];
            uint32_t node = node_, count = count_;
            for (size_t i = 0; i < size; ++i) {
                prefetch(records[i + ahead]);
                const uint32_t word = first + uint16_t(load64(records[i]));
                count = (count & -uint32_t(word == node)) + 1;
                nodes[i] = node = word;
                out_.counts[word] = count;
            }
            node_ = node, count_ = count;
        }

        // Every record writes its n-gram, over what the one before wrote if that is the same. So there is no branch.
        template <bool LOOKS_UP>
        void count_ngrams(const Record* records, size_t size, size_t ahead, uint32_t* nodes) {
            const OrderColumns out = out_;
            const Coding coding = whole_.coding();
            const size_t last_word = layout_.last_word;
            uint64_t last_key = key_;
            uint32_t node = node_, count = count_;
            for (size_t i = 0; i < size; ++i) {
                prefetch(records[i + ahead]);
                const uint64_t key = load64(records[i]) << 16;  // the place and the link
                const uint32_t is_new = key != std::exchange(last_key, key);
                nodes[i] = node += is_new;
                out.counts[node] = count = (count & (is_new - 1)) + 1;
                out.words[node] = LOOKS_UP ? key >> 32 : coding.read(records[i] + last_word);
                if (LOOKS_UP) prefetch(out.history_words + (key >> 32));
                if (out.links) out.links[node] = key >> 32;
            }
            // An n-gram ends as its suffix does.
            for (size_t at = nodes[0]; LOOKS_UP && at <= node; ++at) out.words[at] = out.history_words[out.words[at]];
            key_ = last_key, node_ = node, count_ = count;
        }

        // A history has as many records as it has occurrences, or none if it ends a sentence.
        void find_offsets(const uint32_t* nodes, size_t size) {
            const OrderColumns out = out_;
            size_t history = history_, at = history_starts_in_;
            for (; at < size && history < history_end_; ++history) {
                const uint32_t word = out.history_words ? out.history_words[history] : history;
                at += std::exchange(out.offsets[history], nodes[at]) & -uint32_t(word != EOS);
            }
            history_ = history, history_starts_in_ = at - size;
        }

        // Sends each record to the shard of the word before it. The first time that a word comes before an n-gram,
        // that adds one to the n-gram's adjusted count, and one n-gram to the next order.
        void extend(const Record* records, size_t size, const uint32_t* nodes) {
            const Coding coding = whole_.coding();
            const Layout from = layout_, to = whole_.layout(whole_.order_ + 1);
            const size_t word_bytes = whole_.word_bytes_, thread = thread_;
            const uint32_t* const firsts = whole_.firsts_.data();
            uint32_t *const last_seen = last_seen_.data(), *const adjusted = out_.adjusted;
            RecordStore& longer = *whole_.longer_;
            RecordStore::Tail* const tails = longer.tails(thread);
            uint32_t words[BATCH], shards[BATCH], places[BATCH];
            for (size_t i = 0; i < size; ++i) {
                const uint32_t code = coding.read(records[i] + from.before);
                shards[i] = coding.shard(code), places[i] = coding.place(code);
            }
            for (size_t i = 0; i < size; ++i) {
                const Record record = records[i];
                const uint32_t shard = shards[i];
                prefetch(last_seen + (words[i] = firsts[shard] + places[i]));
                uint8_t* const extended = longer.append(thread, shard, tails[shard], to.bytes);
                store(extended, uint64_t(nodes[i]) << 16 | places[i]);
                store(extended + PLACE_BYTES + LINK_BYTES, coding.read(record + from.last_word));
                copy_words(extended + to.before, record + from.before + word_bytes, to.bytes - to.before);
            }
            uint32_t node = nodes[0], distinct = adjusted ? adjusted[node] : 0;
            for (size_t i = 0; i < size; ++i) {
                distinct &= -uint32_t(std::exchange(node, nodes[i]) == nodes[i]);
                const uint32_t is_first = std::exchange(last_seen[words[i]], node) != node;
                tails[shards[i]].ngrams += is_first;
                if (adjusted) adjusted[node] = distinct += is_first;
            }
        }
    };
};

}  // namespace statnlp
