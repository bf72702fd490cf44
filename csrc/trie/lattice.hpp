// The best paths through a lattice of candidate words: a Viterbi search that merges equal states.
#pragma once
#include <algorithm>
#include <cmath>
#include <limits>
#include <map>
#include <new>
#include <vector>

#include "math/exp10.hpp"
#include "math/log10.hpp"
#include "text/word_table.hpp"
#include "trie/state.hpp"

namespace statnlp {

// One back-off model in a sum of probabilities. A model that stands alone has no arrays.
struct Term {
    void* view;
    Step (*step)(void* view, const Suffixes& before, uint32_t word, Suffixes& after);
    Suffixes start;
    int order;
    const uint32_t* ids;   // its own id for each word of the sum
    const double* shares;  // for each word, what multiplies its probability
};

struct Candidate {
    size_t first, last;  // of the lattice's tokens
    size_t span;
    double weight;
};

struct Lattice {
    std::vector<uint32_t> tokens;
    std::vector<Candidate> candidates;
    std::vector<size_t> starts{0};  // of each position's candidates, and then their end

    size_t size() const { return starts.size() - 1; }
};

struct Path {
    double score;
    std::vector<size_t> candidates;
};

class LatticeSearch {
  public:
    // Every span must end within the lattice. False if no path reaches its end.
    bool begin(const std::vector<Term>& terms, const Lattice& lattice, size_t top, double beam) {
        terms_ = &terms, lattice_ = &lattice, top_ = top, beam_ = beam, position_ = 0, width_ = 0;
        size_t longest = 1;
        leads_on_.assign(lattice.size() + 1, false);
        leads_on_.back() = true;
        for (size_t at = lattice.size(); at--;)
            for (size_t c = lattice.starts[at]; c < lattice.starts[at + 1]; ++c) {
                longest = std::max(longest, lattice.candidates[c].span);
                if (is_usable(at, lattice.candidates[c])) leads_on_[at] = true;
            }
        for (const Term& term : terms) width_ += term.order;
        size_t ring = 2;
        while (ring <= longest) ring *= 2;
        columns_.resize(ring);
        for (Column& column : columns_) column.clear();
        before_.resize(terms.size()), after_.resize(terms.size()), key_.resize(width_);
        arcs_.clear(), nodes_.assign(1, {NONE, NONE});  // The first node is the end of every path.
        arcs_.reserve(4 * lattice.size()), nodes_.reserve(4 * lattice.size());
        for (size_t k = 0; k < terms.size(); ++k) after_[k] = terms[k].start;
        pack();
        link(node_in(columns_[0]), {0, NONE, NONE, NONE});
        return leads_on_[0];
    }

    // Searches for some milliseconds, so that the caller can heed Ctrl-C. True while there is more to do.
    bool advance() {
        for (size_t work = 0; position_ <= lattice_->size(); ++position_) {
            if (work > 1 << 20) return true;
            Column& column = column_at(position_);
            double best = -INFINITY;
            for (uint32_t node : column.nodes) best = std::max(best, score_of(node));
            for (size_t at = 0; at < column.nodes.size(); ++at) {
                if (score_of(column.nodes[at]) < best - beam_) continue;
                unpack(&column.keys[at * width_]);
                work += expand(column.nodes[at]);
            }
            column.clear();
        }
        return false;
    }

    // Each further path follows an earlier one back from the end, takes another arc, and then the best arcs.
    std::vector<Path> paths() const {
        struct Detour {
            size_t path, depth;
            uint32_t arc;
        };
        std::multimap<double, Detour, std::greater<>> waiting{{score_of(0), {0, 0, nodes_[0].best}}};
        std::vector<std::vector<uint32_t>> routes;  // of arcs, from the end
        std::vector<Path> found;
        while (found.size() < top_ && !waiting.empty()) {
            const auto [score, detour] = *waiting.begin();
            waiting.erase(waiting.begin());
            std::vector<uint32_t> route;
            route.reserve(lattice_->size() + 1);
            if (detour.depth) route.assign(routes[detour.path].begin(), routes[detour.path].begin() + detour.depth);
            for (uint32_t arc = detour.arc; arcs_[arc].from != NONE; arc = nodes_[arcs_[arc].from].best)
                route.push_back(arc);
            const size_t wanted = top_ - found.size() - 1;
            for (size_t depth = found.empty() ? 0 : detour.depth + 1; wanted && depth < route.size(); ++depth) {
                const Node& node = nodes_[depth ? arcs_[route[depth - 1]].from : 0];
                for (uint32_t arc = node.last; arc != NONE; arc = arcs_[arc].next) {
                    if (arc == node.best) continue;
                    const double loss = arcs_[node.best].score - arcs_[arc].score;
                    waiting.insert({loss > 0 ? score - loss : score, {found.size(), depth, arc}});
                    if (waiting.size() > wanted) waiting.erase(std::prev(waiting.end()));
                }
            }
            found.push_back({score, {}});
            found.back().candidates.reserve(route.size());
            for (size_t depth = route.size(); --depth;) found.back().candidates.push_back(arcs_[route[depth]].candidate);
            routes.push_back(std::move(route));
        }
        return found;
    }

  private:
    static constexpr uint32_t NONE = std::numeric_limits<uint32_t>::max();

    struct Arc {
        double score;  // of the best path that ends with it
        uint32_t from, candidate, next;  // `next` is another arc into the same node
    };

    struct Node {
        uint32_t best, last;  // of the arcs into it
    };

    // The states at one position, in a hash table. A state's key is each term's length and suffixes.
    struct Column {
        std::vector<uint32_t> nodes, slots;
        std::vector<uint64_t> keys;

        Column() { nodes.reserve(16), slots.reserve(64), keys.reserve(64); }
        void clear() { nodes.clear(), keys.clear(), slots.clear(); }
    };

    bool is_usable(size_t position, const Candidate& candidate) const {
        return leads_on_[position + candidate.span] && candidate.weight > -INFINITY;
    }

    Column& column_at(size_t position) { return columns_[position & (columns_.size() - 1)]; }

    double score_of(uint32_t node) const { return arcs_[nodes_[node].best].score; }

    // Adds the arcs that leave a node, whose state is `before_`. Returns their number.
    size_t expand(uint32_t node) {
        const double score = score_of(node);
        if (position_ == lattice_->size()) {
            link(0, {score + step(before_, EOS), node, NONE, NONE});
            return 1;
        }
        const size_t first = lattice_->starts[position_], last = lattice_->starts[position_ + 1];
        for (size_t c = first; c < last; ++c) {
            const Candidate& candidate = lattice_->candidates[c];
            if (!is_usable(position_, candidate)) continue;
            double total = score + candidate.weight;
            if (candidate.first == candidate.last) after_ = before_;
            for (size_t at = candidate.first; at < candidate.last; ++at)
                total += step(at == candidate.first ? before_ : after_, lattice_->tokens[at]);
            pack();
            link(node_in(column_at(position_ + candidate.span)), {total, node, uint32_t(c), NONE});
        }
        return last - first;
    }

    // The word's log probability. `after_` becomes the state after it.
    double step(const std::vector<Suffixes>& before, uint32_t word) {
        const std::vector<Term>& terms = *terms_;
        if (!terms[0].ids) return terms[0].step(terms[0].view, before[0], word, after_[0]).logprob;
        double probability = 0;
        for (size_t k = 0; k < terms.size(); ++k) {
            const Term& term = terms[k];
            const float logprob = term.step(term.view, before[k], term.ids[word], after_[k]).logprob;
            probability += exp10_of(logprob) * term.shares[word];
        }
        return log10_of(probability);
    }

    void link(uint32_t to, Arc arc) {
        if (std::isnan(arc.score)) arc.score = -INFINITY;  // from a damaged file
        Node& node = nodes_[to];
        const bool is_best = node.best == NONE || arc.score > arcs_[node.best].score;
        if (top_ == 1 && node.best != NONE) {
            if (is_best) arcs_[node.best] = arc;
            return;
        }
        if (arcs_.size() == NONE) throw std::bad_alloc();
        arc.next = node.last, node.last = arcs_.size();
        if (is_best) node.best = node.last;
        arcs_.push_back(arc);
    }

    // The node whose state is `key_`, which may be new.
    uint32_t node_in(Column& column) {
        if (2 * column.nodes.size() >= column.slots.size()) {
            column.slots.assign(std::max<size_t>(16, 4 * column.slots.size()), NONE);
            for (size_t at = 0; at < column.nodes.size(); ++at) slot_of(column, &column.keys[at * width_]) = at;
        }
        uint32_t& slot = slot_of(column, key_.data());
        if (slot == NONE) {
            slot = column.nodes.size();
            column.nodes.push_back(nodes_.size());
            column.keys.insert(column.keys.end(), key_.begin(), key_.end());
            nodes_.push_back({NONE, NONE});
        }
        return column.nodes[slot];
    }

    uint32_t& slot_of(Column& column, const uint64_t* key) const {
        uint64_t hash = 0;
        for (size_t i = 0; i < width_; ++i) hash = (hash ^ hash >> 32 ^ key[i]) * 0x9E3779B97F4A7C15;
        for (size_t at = hash >> 32;; ++at) {
            uint32_t& slot = column.slots[at & (column.slots.size() - 1)];
            if (slot == NONE) return slot;
            uint64_t difference = 0;
            for (size_t i = 0; i < width_; ++i) difference |= key[i] ^ column.keys[slot * width_ + i];
            if (!difference) return slot;
        }
    }

    void pack() {
        uint64_t* key = key_.data();
        for (size_t k = 0; k < after_.size(); ++k) {
            const int most = (*terms_)[k].order - 1, length = std::min(after_[k].length, most);
            *key++ = length;
            for (int n = 0; n < most; ++n) *key++ = n < length ? after_[k].nodes[n] : 0;
        }
    }

    void unpack(const uint64_t* key) {
        for (size_t k = 0; k < before_.size(); key += (*terms_)[k++].order) {
            before_[k].length = key[0];
            std::copy_n(key + 1, key[0], before_[k].nodes);
        }
    }

    const std::vector<Term>* terms_;
    const Lattice* lattice_;
    size_t top_, position_, width_;
    double beam_;
    std::vector<bool> leads_on_;    // for each position, whether a path goes from it to the end
    std::vector<Column> columns_;   // a ring of the positions within the longest span
    std::vector<Node> nodes_;
    std::vector<Arc> arcs_;
    std::vector<Suffixes> before_, after_;  // one for each term
    std::vector<uint64_t> key_;
};

}  // namespace statnlp
