// What the Sanitizer API calls before each memory instruction. A warp reduces its access to a few
// counts, and adds them to the launch's table. table.rs has the same layout.
//
// A patch has about ten free registers, and its time goes on spilling more and on waiting for
// loads. So the layout is fixed, and what an ordinary access must know is in the table's address.
//
// After changing this, run scripts/build-patches.

#include <stddef.h>
#include <stdint.h>

#define INLINE __device__ __forceinline__

constexpr uint32_t SITE_SLOTS = 8192, PAGE_SLOTS = 8192, PROBES = 64, NO_SLOT = ~0u;
constexpr uint32_t SHARDS = 8;
constexpr uint32_t SECTOR_SHIFT = 5;

enum Route : uint32_t { GLOBAL = 1, SHARED, LOCAL, ASYNC_SOURCE, ASYNC_DESTINATION, MATRIX };
// The Sanitizer API's flags. An atomic has the first two.
enum Flag : uint32_t { READ = 1, WRITE = 2, PREFETCH = 8 };
enum Tally : uint32_t { REQUESTS, LANES, NEEDED, USED, TALLIES };

using Count = unsigned long long;

// What tells one site from another.
struct Key {
    uint32_t bits;

    INLINE Key(uint64_t pc, Route route, uint32_t size, uint32_t flags)
        : bits((uint32_t)pc / 16 << 8 | route << 5 | (31 - __clz(size)) << 2 | (flags & (READ | WRITE))) {}
    INLINE uint32_t size_shift() const { return bits >> 2 & 7; }
    INLINE bool writes() const { return bits & WRITE; }
    // Neighbouring instructions take neighbouring slots, so the host reads a short run.
    INLINE uint32_t first_slot() const { return bits >> 8; }
};

struct Entry {
    uint32_t key;
    // 1 + how much more than it needed the site's example used.
    uint32_t worst;
    uint32_t lock, example_lanes;
};

struct Page {
    // The low 31 bits of its number, under a 1.
    uint32_t key, padding;
    // Any address within it.
    uint64_t address;
    Count loads, stores;
};

struct LoggedAccess {
    uint64_t address, block;
    uint32_t thread, slot;
};

struct Table {
    uint64_t first_block, last_block, log_slots, padding[13];
    Count requests_without_site, requests_without_page, logged, more_padding[13];
    Entry entries[SITE_SLOTS];
    Page pages[PAGE_SLOTS];
    // By site, shard and tally. Multiprocessors use different shards, since additions to one address take turns.
    Count tallies[SITE_SLOTS * SHARDS * TALLIES];
    // By site and lane.
    uint64_t examples[SITE_SLOTS * 32];
    LoggedAccess log[];
};

static_assert(offsetof(Table, log) == 4587776, "table.rs asserts this size too");

// A table's address, whose low byte holds options. It is 0 for a launch that was not chosen.
struct Handle {
    uint64_t bits;

    INLINE Table* table() const { return (Table*)__cvta_global_to_generic(bits & ~0xffull); }
    INLINE uint32_t page_shift() const { return bits & 0x3f; }
    INLINE bool limits_blocks() const { return bits & 0x40; }
};

#define SPECIAL_REGISTER(name) \
    static INLINE uint32_t name() { \
        uint32_t value; \
        asm volatile("mov.u32 %0, %%" #name ";" : "=r"(value)); \
        return value; \
    }
SPECIAL_REGISTER(laneid)
SPECIAL_REGISTER(lanemask_lt)
SPECIAL_REGISTER(smid)

// The lanes that make one request.
struct Warp {
    uint32_t active;

    INLINE uint32_t ballot(bool vote) const { return __ballot_sync(active, vote); }
    INLINE uint32_t count(bool vote) const { return __popc(ballot(vote)); }
    INLINE uint32_t sharing(uint32_t value) const { return __match_any_sync(active, value); }
    INLINE uint32_t rank() const { return __popc(active & lanemask_lt()); }
};

static INLINE bool is_first_of(uint32_t lanes) { return !(lanes & lanemask_lt()); }

// Unlike atomicAdd, this does not wait for an answer.
static INLINE void add(Count* total, Count value) {
    asm volatile("red.global.add.u64 [%0], %1;" : : "l"(__cvta_generic_to_global(total)), "l"(value));
}

struct Cost {
    uint32_t needed, used;
};

static INLINE uint32_t sectors_for(uint32_t accesses, Key key) {
    return ((accesses << key.size_shift()) + 31) >> SECTOR_SHIFT;
}

// Accesses are aligned to their size, so two either coincide or do not overlap.
static INLINE Cost global_cost(Warp warp, uint32_t same_page, uint32_t address, Key key) {
    uint32_t same_sector = same_page & warp.sharing(address >> SECTOR_SHIFT);
    uint32_t sectors = warp.count(is_first_of(same_sector));
    uint32_t addresses = warp.count(is_first_of(same_sector & warp.sharing(address & 31)));
    return {sectors_for(addresses, key), sectors};
}

// A sector holds one word of each of eight neighbouring lanes.
static INLINE Cost local_cost(Warp warp, uint32_t offset, Key key) {
    uint32_t sectors = warp.count(is_first_of(warp.sharing((offset & ~3u) | laneid() / 8)));
    return {sectors_for(__popc(warp.active), key), sectors << (max(key.size_shift(), 2) - 2)};
}

// A pass serves 128 bytes, so wider accesses are served by half or quarter warps.
static INLINE Cost shared_cost(Warp warp, uint32_t offset, Key key) {
    uint32_t unit_shift = max(key.size_shift(), 2), group_lanes = 128 >> unit_shift;
    uint32_t group = warp.active & (~0u >> (32 - group_lanes) << (laneid() & ~(group_lanes - 1)));
    uint32_t first_in_unit = warp.ballot(is_first_of(group & warp.sharing(offset >> unit_shift)));
    uint32_t depth = __popc(group & first_in_unit & warp.sharing((offset & 127) >> unit_shift));
    uint32_t groups = warp.count(is_first_of(group));
    if (!warp.ballot(depth > 1)) return {groups, groups};

    // Lanes drop out, a bit at a time, until only those of each group's deepest banks are left.
#pragma unroll 1
    for (uint32_t bit = 32; bit; bit >>= 1) {
        uint32_t deeper = group & warp.ballot(depth & bit);
        if (deeper) group = deeper;
    }
    bool speaks_for_group = (group & -group) == 1u << laneid();
    uint32_t passes = 0;
#pragma unroll 1
    for (uint32_t bit = 32; bit; bit >>= 1) passes += bit * warp.count(speaks_for_group && depth & bit);
    return {groups, passes};
}

// Finds or adds a key. One never changes once it is set, so a cached one will do.
template <class Slot, uint32_t SLOTS> static INLINE uint32_t find(Slot (&slots)[SLOTS], uint32_t slot, uint32_t key) {
#pragma unroll 1
    for (uint32_t probe = 0; probe < PROBES; slot += ++probe) {
        uint32_t found = slots[slot %= SLOTS].key;
        if (!found) found = atomicCAS(&slots[slot].key, 0, key);
        if (!found || found == key) return slot;
    }
    return NO_SLOT;
}

// Gives the lanes that are on this one's page.
static INLINE uint32_t add_to_page(Handle handle, Warp warp, uint64_t address, Key key) {
    Table* table = handle.table();
    uint32_t number = address >> handle.page_shift(), same_page = warp.sharing(number);
    if (is_first_of(same_page)) {
        uint32_t slot = find(table->pages, number * 0x9e3779b9u >> 16, number | 1u << 31);
        Page* page = &table->pages[slot];
        if (slot != NO_SLOT && !page->address) page->address = address;
        add(slot == NO_SLOT ? &table->requests_without_page : key.writes() ? &page->stores : &page->loads, 1);
    }
    return same_page;
}

// Four lanes add a tally each, in one instruction. `values` has a byte for each.
static INLINE void add_to_site(Table* table, uint32_t slot, Warp warp, uint32_t values) {
#pragma unroll 1
    for (uint32_t tally = warp.rank(); tally < TALLIES; tally += __popc(warp.active)) {
        add(&table->tallies[(slot * SHARDS + smid() % SHARDS) * TALLIES + tally], values >> 8 * tally & 0xff);
    }
}

// Takes the site's lock, unless its example is already as bad.
static INLINE bool lock_if_worse(Entry* entry, uint32_t score) {
    volatile uint32_t* worst = &entry->worst;
    while (*worst < score) {
        if (atomicCAS(&entry->lock, 0, 1)) continue;
        __threadfence();
        if (*worst < score) return true;
        atomicExch(&entry->lock, 0);
    }
    return false;
}

static INLINE void keep_if_worst(Table* table, uint32_t slot, Warp warp, uint64_t address, uint32_t score) {
    Entry* entry = &table->entries[slot];
    if (!warp.ballot(entry->worst < score && is_first_of(warp.active) && lock_if_worse(entry, score))) return;
    table->examples[slot * 32 + laneid()] = address;
    entry->example_lanes = warp.active;
    __threadfence();
    __syncwarp(warp.active);
    if (is_first_of(warp.active)) {
        atomicExch(&entry->worst, score);
        __threadfence();
        atomicExch(&entry->lock, 0);
    }
}

static INLINE uint64_t block_number() {
    return blockIdx.x + (uint64_t)gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
}

static INLINE void log_access(Table* table, uint32_t slot, Warp warp, uint64_t address) {
    uint32_t first = table->log_slots;
    if (is_first_of(warp.active) && *(volatile Count*)&table->logged < first) {
        first = atomicAdd(&table->logged, __popc(warp.active));
    }
    uint32_t index = __shfl_sync(warp.active, first, __ffs(warp.active) - 1) + warp.rank();
    uint32_t thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    if (index < table->log_slots) table->log[index] = {address, block_number(), thread, slot};
}

// `LOGS` is fixed at compile time, since logging takes registers even when it is off.
template <bool LOGS, Route ROUTE, class Address>
static INLINE void record(Handle handle, Warp warp, uint64_t pc, Address address, uint32_t size, uint32_t flags) {
    Key key(pc, ROUTE, size, flags);
    Cost cost = ROUTE == GLOBAL || ROUTE == ASYNC_SOURCE
                    ? global_cost(warp, add_to_page(handle, warp, address, key), address, key)
                : ROUTE == LOCAL ? local_cost(warp, address, key)
                                 : shared_cost(warp, address, key);
    uint32_t values = 1 << 8 * REQUESTS | __popc(warp.active) << 8 * LANES | cost.needed << 8 * NEEDED | cost.used << 8 * USED;
    asm volatile("" : "+r"(values));
    uint32_t slot = find(handle.table()->entries, key.first_slot(), key.bits);
    if (slot == NO_SLOT) {
        if (is_first_of(warp.active)) add(&handle.table()->requests_without_site, 1);
        return;
    }
    add_to_site(handle.table(), slot, warp, values);
    keep_if_worst(handle.table(), slot, warp, address, 1 + (values >> 8 * USED) - (values >> 8 * NEEDED & 0xff));
    if (LOGS) log_access(handle.table(), slot, warp, address);
}

static INLINE bool is_watched(Handle handle) {
    if (!handle.limits_blocks()) return handle.bits;
    return block_number() >= handle.table()->first_block && block_number() <= handle.table()->last_block;
}

// Lanes that went on apart would make the next access as several requests. Anything but 0 ends the warp.
static INLINE int rejoin(Warp warp) {
    __syncwarp(warp.active);
    return 0;
}

template <bool LOGS, Route ROUTE, class Address>
static INLINE int access(uint64_t handle, uint64_t pc, Address address, uint32_t size, uint32_t flags) {
    Warp warp = {__activemask()};
    if (is_watched({handle}) && !(flags & PREFETCH)) record<LOGS, ROUTE>({handle}, warp, pc, address, size, flags);
    return rejoin(warp);
}

// A lane that only fills with zeroes has no source.
template <bool LOGS>
static INLINE int async_copy(uint64_t handle, uint64_t pc, uint64_t source, uint32_t destination, uint32_t size) {
    Warp warp = {__activemask()};
    if (!is_watched({handle})) return rejoin(warp);
    Warp readers = {warp.ballot(source)};
    if (source) record<LOGS, ASYNC_SOURCE>({handle}, readers, pc, source, size, READ);
    record<LOGS, ASYNC_DESTINATION>({handle}, warp, pc, destination, size, WRITE);
    return rejoin(warp);
}

// Eight lanes give the rows of each matrix, and the addresses of any others mean nothing.
template <bool LOGS>
static INLINE int matrix(uint64_t handle, uint64_t pc, uint32_t row, uint32_t size, uint32_t flags, uint32_t count) {
    Warp warp = {__activemask()}, rows = {warp.active & ~0u >> (32 - 8 * count)};
    if (is_watched({handle}) && laneid() < 8 * count) record<LOGS, MATRIX>({handle}, rows, pc, row, size, flags);
    return rejoin(warp);
}

#define PATCH extern "C" __device__ __noinline__ int
#define PATCHES(PREFIX, LOGS) \
    PATCH PREFIX##_global(uint64_t handle, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags, void*) { \
        return access<LOGS, GLOBAL>(handle, pc, address, size, flags); \
    } \
    PATCH PREFIX##_shared(uint64_t handle, uint64_t pc, uint64_t offset, uint32_t size, uint32_t flags, void*) { \
        return access<LOGS, SHARED>(handle, pc, (uint32_t)offset, size, flags); \
    } \
    PATCH PREFIX##_local(uint64_t handle, uint64_t pc, uint64_t offset, uint32_t size, uint32_t flags, void*) { \
        return access<LOGS, LOCAL>(handle, pc, (uint32_t)offset, size, flags); \
    } \
    PATCH PREFIX##_async_copy(uint64_t handle, uint64_t pc, uint64_t source, uint32_t destination, uint32_t size) { \
        return async_copy<LOGS>(handle, pc, source, destination, size); \
    } \
    PATCH PREFIX##_matrix(uint64_t handle, uint64_t pc, uint32_t row, uint32_t size, uint32_t flags, uint32_t count, \
                          void*) { \
        return matrix<LOGS>(handle, pc, row, size, flags, count); \
    }

PATCHES(wavetap_count, false)
PATCHES(wavetap_log, true)
