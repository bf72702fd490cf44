// Scoring tokens in a compact model. A window of tokens goes through it one order at a time, roughly in the model's
// own order, and each step is prefetched for a batch before it is taken for any.
#pragma once
#include <memory>

#include "compact/blocks.hpp"
#include "compact/forms.hpp"

namespace statnlp::compact {

// What is known of a token from the longest n-gram found so far that ends in it.
struct Token {
    double score;
    uint32_t rank;   // of that n-gram among its history's children: the next order knows it by this
    uint32_t order;  // 0 for <s>, which no n-gram reaches across
};

// An n-gram of the window, as the history of the token at `next`.
template <class Form>
struct Context {
    uint64_t first_child;
    uint32_t child_count, next;
    typename Form::History history;

    Children children() const { return {first_child, child_count}; }
};

template <class Form>
struct Unigram {
    uint32_t word;
    float value;
    Context<Form> context;
};

// A look-up that was made. It is known by its history's first child and its rank, 32 bits each.
template <class Form>
struct Answer {
    uint64_t key;
    uint32_t rank;  // NO_WORD if the n-gram is absent
    float value;
    Context<Form> context;
};

constexpr int ANSWER_BITS = 11;
constexpr size_t BATCH = 128, ANSWERS = 1 << ANSWER_BITS;
constexpr size_t TOKENS_AHEAD = 48, BLOCKS_AHEAD = 16;  // how far loops prefetch

// The steps are short loops of their own. Those that list some items of a batch do nothing else: where a processor
// lets no load pass a store of unknown address, as on many virtual machines, they run one item at a time.
template <class Form, class Compare>
class WindowScorer {
    using History = typename Form::History;

  public:
    template <class Buffers>
    WindowScorer(const Model& model, Buffers& buffers)
        : model_(model), tokens_(buffers.tokens), contexts_(buffers.contexts), recent_(buffers.recent),
          recent_mask_(std::size(buffers.recent) - 1), answers_(buffers.answers) {
        std::fill_n(recent_, recent_mask_ + 1, Unigram<Form>{NO_WORD, 0, {}});
    }

    const Token& token(size_t at) const { return tokens_[at]; }

    void run(const uint32_t* words, size_t count) {
        start(words, count);
        for (int order = 1; order < model_.order && count; ++order) count = extend(order, count);
    }

  private:
    const Model& model_;
    Token* const tokens_;
    Context<Form>* const contexts_;
    Unigram<Form>* const recent_;  // by the low bits of the word: most tokens repeat one that was just read
    const uint32_t recent_mask_;
    Answer<Form>* const answers_;  // Sorting brings a large window's repeated n-grams together.
    // The batch's look-ups, of which those among many children come first.
    Context<Form> asked_[BATCH];
    uint32_t ranks_[BATCH];
    Search spans_[BATCH];  // of blocks
    const uint8_t* blocks_[BATCH + BLOCKS_AHEAD];
    uint64_t nodes_[BATCH];

    // Reads the unigrams, and sorts many of them by the top bits of their words.
    void start(const uint32_t* words, size_t count) {
        constexpr int BITS = 11;
        const bool sorts = count > 4096;
        const int shift = sorts ? std::max(0, 64 - __builtin_clzll(model_.orders[0].size) - BITS) : 32;
        uint32_t places[(1 << BITS) + 1];
        std::fill_n(places, sorts ? (1 << BITS) + 1 : 1, 0);
        if (sorts) {
            for (size_t i = 0; i < count; ++i) ++places[(uint64_t(words[i]) >> shift) + 1];
            for (size_t bucket = 0; bucket < 1 << BITS; ++bucket) places[bucket + 1] += places[bucket];
        }
        for (size_t first = 0; first < count; first += BATCH, words += BATCH) {
            const size_t size = std::min(BATCH, count - first);
            Unigram<Form> found[BATCH];
            read_unigrams(words, size, found);
            for (size_t i = 0; i < size; ++i) {
                tokens_[first + i] = {found[i].value, words[i], words[i] != BOS};
                Context<Form>* const place = contexts_ + places[uint64_t(words[i]) >> shift]++;
                prefetch(place + 4);
                *place = found[i].context, place->next = first + i + 1;
            }
        }
        tokens_[count] = {};
        std::fill_n(contexts_ + count, TOKENS_AHEAD, Context<Form>{});
    }

    void read_unigrams(const uint32_t* words, size_t size, Unigram<Form>* found) {
        const Order& unigrams = model_.orders[0];
        uint16_t unseen[BATCH];
        size_t count = 0;
        for (size_t i = 0; i < size; ++i) found[i] = recent_[words[i] & recent_mask_];
        for (size_t i = 0; i < size; ++i) unseen[count] = i, count += found[i].word != words[i];
        for (size_t k = 0; k < count; ++k) {
            nodes_[k] = words[unseen[k]], blocks_[k] = unigrams.block(nodes_[k] / BLOCK), asked_[k] = {};
            prefetch_block(blocks_[k], 3);
        }
        if (model_.order > 1) read_contexts(0, count, asked_);
        for (size_t k = 0; k < count; ++k) {
            const uint32_t word = nodes_[k];
            const float value = unigrams.values.read<float>(blocks_[k], VALUE, word % BLOCK);
            found[unseen[k]] = recent_[word & recent_mask_] = {word, value, asked_[k]};
        }
    }

    static void prefetch_block(const uint8_t* block, int lines) {
        for (int line = 0; line < lines; ++line) prefetch_far(block + 64 * line);
    }

    // All but `next`, for the first `count` nodes.
    void read_contexts(int depth, size_t count, Context<Form>* out) const {
        const uint64_t longer_size = model_.orders[depth + 1].size;
        const Table histories = model_.orders[depth].histories;
        for (size_t i = 0; i < count; ++i) {
            const Children children = children_of(blocks_[i], nodes_[i] % BLOCK, longer_size);
            out[i].first_child = children.first, out[i].child_count = children.count;
        }
        for (size_t i = 0; i < count; ++i) out[i].history = histories.read<History>(blocks_[i], HISTORY, nodes_[i] % BLOCK);
    }

    // Replaces the contexts of `order` words by those of one more, and returns how many they are.
    size_t extend(uint32_t order, size_t count) {
        const Order level = model_.orders[order];
        Context<Form>* longer = contexts_;
        const bool recalls = recent_mask_ && !(level.size >> 32), is_top = int(order) + 1 == model_.order;
        for (size_t slot = 0; recalls && slot < ANSWERS; ++slot) answers_[slot].key = ~uint64_t(0);
        for (size_t first = 0; first < count; first += BATCH) {
            const auto [many, asked] =
                recalls ? back_off<true>(order, contexts_ + first, std::min(BATCH, count - first), longer)
                        : back_off<false>(order, contexts_ + first, std::min(BATCH, count - first), longer);
            if (!asked) continue;
            choose_blocks(level, asked);
            search_blocks<false>(0, many);
            search_blocks<true>(many, asked);

            uint16_t found[BATCH];
            size_t size = 0;
            for (size_t i = 0; i < asked; ++i) found[size] = i, size += nodes_[i] != NO_NODE;
            float values[BATCH];
            for (size_t k = 0; k < size; ++k) {
                blocks_[k] = blocks_[found[k]], nodes_[k] = nodes_[found[k]];
                values[k] = level.values.read<float>(blocks_[k], VALUE, nodes_[k] % BLOCK);
            }
            for (size_t k = 0; k < size; ++k) {
                const Context<Form>& context = asked_[found[k]];
                Token& token = tokens_[context.next];
                token = {Form::match(token.score, values[k], context.history), uint32_t(nodes_[k] - context.first_child), order + 1};
                longer[k].next = context.next + 1;
            }
            if (!is_top) read_contexts(order, size, longer);
            if (recalls) {
                for (size_t i = 0; i < asked; ++i) {
                    const uint64_t key = key_of(asked_[i], ranks_[i]);
                    answer(key).key = key, answer(key).rank = NO_WORD;
                }
                for (size_t k = 0; k < size; ++k) {
                    const uint64_t key = key_of(asked_[found[k]], ranks_[found[k]]);
                    answer(key) = {key, uint32_t(nodes_[k] - asked_[found[k]].first_child), values[k], longer[k]};
                }
            }
            longer += size;
        }
        return longer - contexts_;
    }

    static uint64_t key_of(const Context<Form>& context, uint32_t rank) { return context.first_child << 32 | rank; }
    Answer<Form>& answer(uint64_t key) const { return answers_[key * 0x9E3779B97F4A7C15 >> (64 - ANSWER_BITS)]; }

    // Backs each context's token off, and asks for those that could match. Returns how many of the look-ups are
    // among many children, and how many there are in all. With RECALLS, one that was made lately is answered at
    // once, and its context goes to `longer`.
    template <bool RECALLS>
    std::pair<size_t, size_t> back_off(uint32_t order, const Context<Form>* batch, size_t size, Context<Form>*& longer) {
        uint8_t has_many[BATCH], has_few[BATCH];
        uint32_t ranks[BATCH];
        for (size_t i = 0; i < size; ++i) {
            prefetch(tokens_ + batch[i + TOKENS_AHEAD].next);
            Token& token = tokens_[batch[i].next];
            token.score = Form::back_off(token.score, batch[i].history), ranks[i] = token.rank;
            const uint32_t children = batch[i].child_count & -uint32_t(token.order == order);  // Else no suffix is there.
            has_many[i] = children > FEW, has_few[i] = children - 1 < FEW;
        }
        uint8_t is_known[BATCH];
        for (size_t i = 0; RECALLS && i < size; ++i) {
            const uint64_t key = key_of(batch[i], ranks[i]);
            const uint8_t is_new = answer(key).key != key;
            is_known[i] = (has_many[i] | has_few[i]) & !is_new & (answer(key).rank != NO_WORD);
            has_many[i] &= is_new, has_few[i] &= is_new;
        }
        uint16_t chosen[2 * BATCH], others[BATCH];
        size_t many = 0, few = 0;
        for (size_t i = 0; i < size; ++i) {
            const size_t is_many = has_many[i], is_few = has_few[i];
            chosen[many] = others[few] = i, many += is_many, few += is_few;
        }
        std::copy_n(others, few, chosen + many);
        for (size_t k = 0; k < many + few; ++k) asked_[k] = batch[chosen[k]], ranks_[k] = ranks[chosen[k]];
        size_t known = 0;
        for (size_t i = 0; RECALLS && i < size; ++i) others[known] = i, known += is_known[i];
        Context<Form>* out = longer;
        for (size_t k = 0; k < known; ++k) {
            const Context<Form> context = batch[others[k]];
            const Answer<Form>& old = answer(key_of(context, ranks[others[k]]));
            Token& token = tokens_[context.next];
            token = {Form::match(token.score, old.value, context.history), old.rank, order + 1};
            *out = old.context, out++->next = context.next + 1;
        }
        longer = out;
        return {many, many + few};
    }

    // Narrows each history's blocks to the one that could hold its rank.
    void choose_blocks(const Order& level, size_t count) {
        const Level& firsts = level.first_ranks;
        uint16_t several[BATCH], starting[MAX_TIERS][BATCH], active[BATCH];
        uint32_t several_count = 0, starting_count[MAX_TIERS] = {}, active_count = 0;
        for (size_t i = 0; i < count; ++i) {
            const Search span = spans_[i] = blocks_of(asked_[i].children());
            prefetch_far(level.positions.address(span.first));
            several[several_count] = i, several_count += span.last - span.first > 1;
        }
        for (size_t at = 0; at < several_count; ++at) {
            const uint16_t i = several[at];
            const int tier = spans_[i].begin(firsts, ranks_[i]);
            spans_[i].prefetch_tier(firsts, tier);
            starting[tier][starting_count[tier]++] = i;
        }
        for (int tier = firsts.tier_count - 1; tier >= 0; --tier) {
            for (size_t at = 0; at < starting_count[tier]; ++at) active[active_count++] = starting[tier][at];
            for (size_t at = 0; at < active_count; ++at) {
                Search span = spans_[active[at]];
                span.narrow<Compare>(firsts, tier, ranks_[active[at]]);
                tier ? span.prefetch_tier(firsts, tier - 1) : prefetch_far(level.positions.address(span.first));
                spans_[active[at]] = span;
            }
        }
        for (size_t i = 0; i < count; ++i) blocks_[i] = level.block(spans_[i].first);
        std::fill_n(blocks_ + count, BLOCKS_AHEAD, blocks_[0]);
        for (size_t i = 0; i < BLOCKS_AHEAD; ++i) prefetch_block(blocks_[i], 5);
    }

    template <bool ARE_FEW>
    void search_blocks(size_t first, size_t stop) {
        Siblings siblings[BATCH];
        for (size_t i = first; i < stop; ++i) {
            prefetch_block(blocks_[i + BLOCKS_AHEAD], ARE_FEW ? 3 : 5);
            siblings[i] = Siblings(blocks_[i], spans_[i].first, asked_[i].children());
        }
        for (size_t i = first; i < stop; ++i) nodes_[i] = siblings[i].template find<Compare, ARE_FEW>(ranks_[i]);
    }
};

constexpr size_t SMALL_WINDOW = 512, LARGE_WINDOW = 1 << 18;

template <class Form, size_t SIZE>
struct WindowBuffers {
    Token tokens[SIZE + 1];
    Context<Form> contexts[SIZE + TOKENS_AHEAD];
    Unigram<Form> recent[SIZE > SMALL_WINDOW ? 1 << 13 : 1];
    Answer<Form> answers[SIZE > SMALL_WINDOW ? ANSWERS : 1];
};

template <class Form, class Compare>
void score_windows(const Model& model, const uint32_t* words, size_t count, double* logprobs, uint8_t* orders) {
    WindowBuffers<Form, SMALL_WINDOW> small;
    // Without memory for a large window, small ones give the same result.
    std::unique_ptr<WindowBuffers<Form, LARGE_WINDOW>> large(
        count > 16 * SMALL_WINDOW ? new (std::nothrow) WindowBuffers<Form, LARGE_WINDOW> : nullptr);
    using Scorer = WindowScorer<Form, Compare>;
    Scorer scorer = large ? Scorer(model, *large) : Scorer(model, small);
    for (size_t done = 0; done < count;) {
        const size_t first = done - std::min<size_t>(done, model.order - 1);
        const size_t stop = std::min(first + (large ? LARGE_WINDOW : SMALL_WINDOW), count);
        scorer.run(words + first, stop - first);
        for (size_t i = done; i < stop; ++i)
            logprobs[i] = scorer.token(i - first).score, orders[i] = std::max(scorer.token(i - first).order, 1u);
        for (; done < stop; ++done) logprobs[done] = Form::logprob(logprobs[done]);  // Apart, this vectorises.
    }
}

// As statnlp::score_tokens.
inline void score_tokens(const Model& model, const uint32_t* words, size_t count, double* logprobs, uint8_t* orders) {
    with_best_compare([&](auto compare) {
        using Compare = decltype(compare);
        model.has_parts ? score_windows<Parts, Compare>(model, words, count, logprobs, orders)
                        : score_windows<Logs, Compare>(model, words, count, logprobs, orders);
    });
}

}  // namespace statnlp::compact
