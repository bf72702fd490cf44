// Uniting lists of words into one in byte order, by a sample sort whose steps run on threads.
#pragma once
#include <string>

#include "text/word_sort.hpp"

namespace statnlp {

// `add` the lists and `plan`; `split` every run; `sort` every bucket; `place`; and `write` every bucket.
class WordMerger {
  public:
    // `ids` will get the id of each word from `first` on.
    void add(const WordList& words, size_t first, uint32_t* ids, size_t run_words) {
        for (; first < words.size; first += run_words) runs_.push_back({words, ids, first, std::min<size_t>(first + run_words, words.size), {}});
    }

    size_t runs() const { return runs_.size(); }

    void plan(size_t buckets) {
        size_t total = 0;
        for (const Run& run : runs_) total += run.end - run.first;
        std::vector<std::string_view> sample;
        for (const Run& run : runs_)
            for (size_t id = run.first; id < run.end; id += total / (16 * buckets) + 1) sample.push_back(text_of(run.words, id));
        std::sort(sample.begin(), sample.end());
        for (size_t bucket = 1; bucket < buckets && total; ++bucket) {
            splitters_.push_back(sample[sample.size() * bucket / buckets]);
            prefixes_.push_back(prefix_of(splitters_.back()));
        }
        buckets_.resize(buckets);
    }

    // Lists the run's words by bucket.
    void split(size_t number) {
        Run& run = runs_[number];
        run.by_bucket.resize(buckets_.size());
        for (size_t id = run.first; id < run.end; ++id) run.by_bucket[bucket_of(text_of(run.words, id))].push_back(id);
    }

    // Finds the bucket's distinct words, and the rank of each word among them.
    void sort(size_t number) {
        std::string text;
        std::vector<uint64_t> offsets{0};
        for (const Run& run : runs_) {
            const std::vector<uint32_t>& members = run.by_bucket[number];
            for (size_t i = 0; i < members.size(); ++i) {
                prefetch(run.words.offsets + members[std::min(i + 16, members.size() - 1)]);
                prefetch(run.words.word(members[std::min(i + 8, members.size() - 1)]));
                text.append(text_of(run.words, members[i])).push_back('\n');
                offsets.push_back(text.size());
            }
        }
        const WordList words{reinterpret_cast<const uint8_t*>(text.data()), offsets.data(), text.size(), offsets.size() - 1};
        std::vector<uint32_t> order(words.size);
        for (size_t i = 0; i < words.size; ++i) order[i] = i;
        sort_words(words, order.data(), words.size);
        Bucket& bucket = buckets_[number];
        bucket.ranks.resize(words.size);
        for (size_t i = 0; i < words.size; ++i) {
            if (const auto word = text_of(words, order[i]); !i || word != text_of(words, order[i - 1])) {
                bucket.text.append(word).push_back('\n');
                bucket.lengths.push_back(word.size() + 1);
            }
            bucket.ranks[order[i]] = bucket.lengths.size() - 1;
        }
    }

    // Puts the buckets after so many words and bytes, and adds theirs to both.
    void place(uint64_t& words, uint64_t& bytes) {
        for (Bucket& bucket : buckets_) {
            bucket.first_id = words, bucket.first_byte = bytes;
            words += bucket.lengths.size(), bytes += bucket.text.size();
        }
    }

    void write(size_t number, uint8_t* text, uint64_t* offsets) {
        const Bucket bucket = std::move(buckets_[number]);
        std::copy(bucket.text.begin(), bucket.text.end(), text + bucket.first_byte);
        uint64_t end = bucket.first_byte, *next = offsets + bucket.first_id;
        for (uint32_t length : bucket.lengths) *++next = end += length;
        const uint32_t* rank = bucket.ranks.data();
        for (const Run& run : runs_)
            for (uint32_t id : run.by_bucket[number]) run.ids[id] = bucket.first_id + *rank++;
    }

  private:
    struct Run {
        WordList words;
        uint32_t* ids;
        size_t first, end;
        std::vector<std::vector<uint32_t>> by_bucket;
    };

    struct Bucket {
        std::string text;  // of its distinct words, in order
        std::vector<uint32_t> lengths;
        std::vector<uint32_t> ranks;  // among those, of its words as the runs list them
        uint64_t first_id = 0, first_byte = 0;
    };

    std::vector<Run> runs_;
    std::vector<Bucket> buckets_;
    std::vector<std::string_view> splitters_;
    std::vector<uint64_t> prefixes_;  // of the splitters

    static std::string_view text_of(const WordList& words, size_t id) {
        return {reinterpret_cast<const char*>(words.word(id)), words.length(id)};
    }

    static uint64_t prefix_of(std::string_view word) {
        char start[8] = {};
        word.copy(start, 8);
        return __builtin_bswap64(load64(start));
    }

    // The number of splitters below the word. The first eight bytes nearly always settle it, without a branch.
    size_t bucket_of(std::string_view word) const {
        if (prefixes_.empty()) return 0;
        const uint64_t prefix = prefix_of(word);
        size_t at = 0;
        for (size_t left = prefixes_.size(); left > 1; left -= left / 2) at += left / 2 & -size_t(prefixes_[at + left / 2] < prefix);
        at += prefixes_[at] < prefix;
        if (at == prefixes_.size() || prefixes_[at] != prefix) return at;
        return std::lower_bound(splitters_.begin() + at, splitters_.end(), word) - splitters_.begin();
    }
};

}  // namespace statnlp
