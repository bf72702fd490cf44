// Records that threads append to shards, in memory that is used again as soon as it has been read.
#pragma once
#include <sys/mman.h>

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>
#include <new>
#include <vector>

#include "base/simd.hpp"

namespace statnlp {

// Huge pages. A few that are given back are kept while more are expected, since the system must clear new ones.
// Changing a mapping waits for every page fault in it, so slabs are mapped many at a time and unmapped between passes.
class SlabPool {
  public:
    static constexpr size_t SLAB_BYTES = 2 << 20;

    SlabPool() = default;
    SlabPool(const SlabPool&) = delete;
    ~SlabPool() { expect(0); }

    // No other thread may be using the pool.
    void expect(size_t bytes) {
        expected_ = bytes / SLAB_BYTES, most_spare_ = expected_ / 8;
        for (; spare_.size() > most_spare_; spare_.pop_back()) munmap(spare_.back(), SLAB_BYTES);
        for (; !vacant_.empty(); vacant_.pop_back()) munmap(vacant_.back(), SLAB_BYTES);
    }

    // Its first page is there already. Threads that met a missing one together would each clear one.
    uint8_t* take() {
        std::unique_lock lock(mutex_);
        if (spare_.empty() && vacant_.empty()) map_more();
        expected_ -= expected_ > 0;
        std::vector<uint8_t*>& slabs = spare_.empty() ? vacant_ : spare_;
        uint8_t* const slab = slabs.back();
        slabs.pop_back();
        lock.unlock();
        *static_cast<volatile uint8_t*>(slab) = 0;
        return slab;
    }

    // Undoes `take`.
    void put_back(uint8_t* slab) {
        const std::lock_guard lock(mutex_);
        spare_.push_back(slab), ++expected_;
    }

    void give_back(uint8_t* slab) {
        std::unique_lock lock(mutex_);
        if (spare_.size() < std::min(expected_, most_spare_)) return spare_.push_back(slab);
        lock.unlock();
#ifdef __linux__
        madvise(slab, SLAB_BYTES, MADV_DONTNEED);
        lock.lock();
        vacant_.push_back(slab);
#else
        munmap(slab, SLAB_BYTES);  // Elsewhere, that advice frees nothing.
#endif
    }

  private:
    std::mutex mutex_;
    std::vector<uint8_t*> spare_, vacant_;  // with their pages, and without; each has room for all slabs
    size_t expected_ = 0, most_spare_ = 0, slab_count_ = 0;

    void map_more() {
        const size_t count = std::clamp<size_t>(expected_ / 4, 1, 256), size = count * SLAB_BYTES;
        slab_count_ += count, spare_.reserve(slab_count_), vacant_.reserve(slab_count_);
        void* const start = mmap(nullptr, size + SLAB_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
        if (start == MAP_FAILED) throw std::bad_alloc();
        // The upper of the aligned places, which touches the slabs mapped before, so that all count as one mapping.
        const size_t before = SLAB_BYTES - reinterpret_cast<uintptr_t>(start) % SLAB_BYTES;
        uint8_t* const first = static_cast<uint8_t*>(start) + before;
        munmap(start, before);
        if (before < SLAB_BYTES) munmap(first + size, SLAB_BYTES - before);
#ifdef MADV_HUGEPAGE
        if (expected_) madvise(first, size, MADV_HUGEPAGE);  // Otherwise little of it will be used, as for a small text.
#endif
        for (size_t i = 0; i < count; ++i) vacant_.push_back(first + i * SLAB_BYTES);
    }
};

// Each thread fills a chunk of its own for each shard, so a shard's records lie in the order of the threads, and
// then of their appending. Neighbouring shards form a group that shares slabs, which are free once all are read.
class RecordStore {
  public:
    // This many bytes past a record may be read or, until the next is appended, written.
    static constexpr size_t SLACK = 16;
    const size_t record_bytes;

    struct Tail {
        uint8_t* next = nullptr;
        uint32_t room = 0;    // for records in the chunk
        uint32_t ngrams = 0;  // distinct ones among the records, as the thread counts them
    };

    // `group_of` rises from 0, with an item for each shard. About `expected` records are coming.
    RecordStore(SlabPool& pool, size_t record_bytes, size_t expected, size_t threads, const std::vector<uint32_t>& group_of)
        : record_bytes(record_bytes), pool_(pool), group_of_(group_of), groups_(group_of.back() + 1), writers_(threads) {
        chunk_bytes_ = chunk_bytes(record_bytes * expected, threads * group_of.size());
        chunk_records_ = (chunk_bytes_ - SLACK) / record_bytes;
        for (Writer& writer : writers_) {
            writer.tails.resize(group_of.size());
            writer.chunks.resize(group_of.size());
            writer.rooms.resize(groups_.size());
        }
        for (uint32_t group : group_of) ++groups_[group].unread;
        pool.expect(record_bytes * expected);
    }

    ~RecordStore() {
        for (Group& group : groups_) release(group);
    }

    // The most that a store of these records holds.
    static size_t most_bytes(size_t bytes, size_t threads, size_t shards, size_t groups) {
        const size_t unfilled = threads * (shards * (chunk_bytes(bytes, threads * shards) + 64) + groups * ROOM_BYTES);
        return bytes + bytes / 8 + unfilled + (groups + threads - 1) * SlabPool::SLAB_BYTES;
    }

    Tail* tails(size_t thread) { return writers_[thread].tails.data(); }

    // Where the thread is to write its next record for a shard. `tail` is tails(thread)[shard].
    uint8_t* append(size_t thread, size_t shard, Tail& tail, size_t bytes) {
        if (__builtin_expect(!tail.room, 0)) add_chunk(thread, shard);
        uint8_t* const record = tail.next;
        tail.next += bytes, --tail.room;
        prefetch(record + 128);
        return record;
    }

    size_t records(size_t shard) const {
        size_t count = 0;
        for (const Writer& writer : writers_) count += writer.chunks[shard].size() * chunk_records_ - writer.tails[shard].room;
        return count;
    }

    size_t ngrams(size_t shard) const {
        size_t count = 0;
        for (const Writer& writer : writers_) count += writer.tails[shard].ngrams;
        return count;
    }

    // Calls visit(record) for each of a shard's records, in order.
    template <class Visit>
    void read(size_t shard, Visit visit) const {
        const size_t step = record_bytes;
        for (const Writer& writer : writers_) {
            const std::vector<uint8_t*>& chunks = writer.chunks[shard];
            for (size_t i = 0; i < chunks.size(); ++i) {
                const bool is_last = i + 1 == chunks.size();
                const uint8_t *const chunk = chunks[i], *const coming = chunks[i + !is_last];
                const size_t end = step * (chunk_records_ - (is_last ? writer.tails[shard].room : 0));
                for (size_t at = 0; at < end; at += step) prefetch_far(coming + at), visit(chunk + at);
            }
        }
    }

    void finish_reading(size_t shard) {
        if (Group& group = groups_[group_of_[shard]]; !--group.unread) release(group);
    }

  private:
    static constexpr size_t ROOM_BYTES = 1 << 16;  // what a thread takes of a group's slab at once

    struct Room {
        uint8_t* next = nullptr;
        size_t bytes = 0;

        uint8_t* take(size_t size) { return bytes -= size, (next += size) - size; }
    };

    struct Group {
        std::mutex mutex;
        std::vector<uint8_t*> slabs;
        Room room;
        std::atomic<size_t> unread{0};
    };

    struct Writer {
        std::vector<Tail> tails;                    // by shard
        std::vector<std::vector<uint8_t*>> chunks;  // by shard
        std::vector<Room> rooms;                    // by group
    };

    SlabPool& pool_;
    const std::vector<uint32_t>& group_of_;
    std::vector<Group> groups_;
    std::vector<Writer> writers_;
    size_t chunk_bytes_, chunk_records_;

    // Small enough that the unfilled ones waste little.
    static size_t chunk_bytes(size_t bytes, size_t open_chunks) {
        size_t size = 1 << 14;
        while (size > 1 << 10 && 8 * size * open_chunks > bytes) size /= 2;
        return size;
    }

    __attribute__((noinline)) void add_chunk(size_t thread, size_t shard) {
        Writer& writer = writers_[thread];
        Room& room = writer.rooms[group_of_[shard]];
        if (!room.bytes) room = room_in(groups_[group_of_[shard]]);
        Tail& tail = writer.tails[shard];
        tail.next = writer.chunks[shard].emplace_back(room.take(chunk_bytes_));
        tail.room = chunk_records_;
    }

    // No thread waits while another's new page is cleared. Each that finds the group full clears one, for later.
    Room room_in(Group& group) {
        std::unique_lock lock(group.mutex);
        if (!group.room.bytes) {
            lock.unlock();
            uint8_t* const slab = pool_.take();
            lock.lock();
            if (group.room.bytes) pool_.put_back(slab);
            else group.room = {group.slabs.emplace_back(slab), SlabPool::SLAB_BYTES};
        }
        return {group.room.take(ROOM_BYTES), ROOM_BYTES};
    }

    void release(Group& group) {
        for (uint8_t* slab : group.slabs) pool_.give_back(slab);
        group.slabs.clear();
    }
};

}  // namespace statnlp
