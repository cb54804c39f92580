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

enum Space : uint32_t { GLOBAL, SHARED, LOCAL };
enum Instruction : uint32_t { PLAIN, ASYNC_COPY, MATRIX };
// The Sanitizer API's flags. An atomic has the first two.
enum Flag : uint32_t { READ = 1, WRITE = 2, PREFETCH = 8 };
enum Tally : uint32_t { REQUESTS, LANES, NEEDED, USED, TALLIES };

using Count = unsigned long long;

struct Entry {
    Count key;
    // 1 + how much more than it needed the site's example used.
    uint32_t worst;
    uint32_t lock;
};

struct Page {
    // 1 + its number.
    Count key;
    Count loads, stores;
};

struct Site {
    // Sharded by multiprocessor, since additions to one address take turns.
    Count tallies[SHARDS][TALLIES];
    uint64_t example[32];
    uint64_t example_lanes, padding[3];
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
    Site sites[SITE_SLOTS];
    LoggedAccess log[];
};

// A table's address, whose low byte holds options. It is 0 for a launch that was not chosen.
struct Handle {
    uint64_t bits;

    INLINE Table* table() const { return (Table*)__cvta_global_to_generic(bits & ~0xffull); }
    INLINE uint32_t page_shift() const { return bits & 0x3f; }
    INLINE bool limits_blocks() const { return bits & 0x40; }
    INLINE bool logs() const { return bits & 0x80; }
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

struct Cost {
    uint32_t needed, used;
};

static INLINE uint32_t sectors_for(uint32_t bytes) { return (bytes + 31) >> SECTOR_SHIFT; }

// Accesses are aligned to their size, so two either coincide or do not overlap.
static INLINE Cost global_cost(Warp warp, uint32_t same_page, uint64_t address, uint32_t size) {
    uint32_t same_sector = same_page & warp.sharing(address >> SECTOR_SHIFT);
    uint32_t sectors = warp.count(is_first_of(same_sector));
    uint32_t addresses = warp.count(is_first_of(same_sector & warp.sharing(address & 31)));
    return {sectors_for(addresses * size), sectors};
}

// A sector holds one word of each of eight neighbouring lanes.
static INLINE Cost local_cost(Warp warp, uint32_t offset, uint32_t size) {
    uint32_t sectors = warp.count(is_first_of(warp.sharing((offset & ~3u) | laneid() / 8)));
    return {sectors_for(__popc(warp.active) * size), sectors * ((size + 3) / 4)};
}

// A pass serves 128 bytes, so wider accesses are served by half or quarter warps.
static INLINE Cost shared_cost(Warp warp, uint32_t offset, uint32_t size) {
    uint32_t unit_shift = size <= 4 ? 2 : size == 8 ? 3 : 4, group_lanes = 128 >> unit_shift;
    uint32_t group = warp.active & (~0u >> (32 - group_lanes) << (laneid() & ~(group_lanes - 1)));
    uint32_t unit = offset >> unit_shift;
    uint32_t same_bank = group & warp.sharing(unit & (group_lanes - 1));
    uint32_t depth = __popc(same_bank & warp.ballot(is_first_of(group & warp.sharing(unit))));
    uint32_t group_leaders = warp.ballot(is_first_of(group)), groups = __popc(group_leaders);
    if (!warp.ballot(depth > 1)) return {groups, groups};

    // The deepest bank of each group, a bit at a time.
    uint32_t deepest = 0, passes = 0;
#pragma unroll 1
    for (uint32_t bit = 32; bit; bit >>= 1) {
        deepest |= warp.ballot(depth >= (deepest | bit)) & group ? bit : 0;
    }
#pragma unroll 1
    for (; group_leaders; group_leaders &= group_leaders - 1) {
        passes += __shfl_sync(warp.active, deepest, __ffs(group_leaders) - 1);
    }
    return {groups, passes};
}

// Finds or adds a key. One never changes once it is set, so a cached one will do.
template <class Slot, uint32_t SLOTS> static INLINE uint32_t find(Slot (&slots)[SLOTS], uint32_t slot, Count key) {
#pragma unroll 1
    for (uint32_t probe = 0; probe < PROBES; slot += ++probe) {
        Count found = slots[slot %= SLOTS].key;
        if (!found) found = atomicCAS(&slots[slot].key, 0, key);
        if (!found || found == key) return slot;
    }
    return NO_SLOT;
}

// Gives the lanes that are on this one's page.
static INLINE uint32_t add_to_page(Handle handle, Warp warp, uint64_t address, uint32_t flags) {
    Table* table = handle.table();
    uint32_t same_page = warp.sharing(address >> handle.page_shift());
    if (is_first_of(same_page)) {
        Count key = (address >> handle.page_shift()) + 1;
        uint32_t slot = find(table->pages, (uint32_t)key * 0x9e3779b9u >> 16, key);
        Page* page = &table->pages[slot];
        atomicAdd(slot == NO_SLOT ? &table->requests_without_page : flags & WRITE ? &page->stores : &page->loads, 1);
    }
    return same_page;
}

// Four lanes add a tally each, in one instruction.
static INLINE void add_to_site(Site* site, Warp warp, Cost cost) {
    uint32_t lanes = __popc(warp.active);
#pragma unroll 1
    for (uint32_t tally = warp.rank(); tally < TALLIES; tally += lanes) {
        uint32_t value = tally == REQUESTS ? 1 : tally == LANES ? lanes : tally == NEEDED ? cost.needed : cost.used;
        atomicAdd(&site->tallies[smid() % SHARDS][tally], value);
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
    table->sites[slot].example[laneid()] = address;
    table->sites[slot].example_lanes = warp.active;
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

template <Space SPACE, class Address>
static INLINE void record(Handle handle, Warp warp, uint64_t pc, Instruction instruction, Address address,
                          uint32_t size, uint32_t flags) {
    // Instructions are 16 bytes apart. Neighbours take neighbouring slots, so the host reads a short run.
    Count key = (pc / 16) << 11 | (31 - __clz(size)) << 6 | instruction << 4 | SPACE << 2 | (flags & (READ | WRITE));
    uint32_t slot = find(handle.table()->entries, pc / 16, key);
    if (slot == NO_SLOT) {
        if (is_first_of(warp.active)) atomicAdd(&handle.table()->requests_without_site, 1);
        return;
    }
    Cost cost = SPACE == GLOBAL   ? global_cost(warp, add_to_page(handle, warp, address, flags), address, size)
                : SPACE == SHARED ? shared_cost(warp, address, size)
                                  : local_cost(warp, address, size);
    add_to_site(&handle.table()->sites[slot], warp, cost);
    keep_if_worst(handle.table(), slot, warp, address, 1 + max(cost.used, cost.needed) - cost.needed);
    if (handle.logs()) log_access(handle.table(), slot, warp, address);
}

static INLINE bool is_watched(Handle handle) {
    if (!handle.limits_blocks()) return handle.bits;
    return block_number() >= handle.table()->first_block && block_number() <= handle.table()->last_block;
}

// Anything but 0 from a patch would end the warp.
#define PATCH extern "C" __device__ __noinline__ int

PATCH wavetap_global(uint64_t handle, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags, const void*) {
    Warp warp = {__activemask()};
    if (is_watched({handle}) && !(flags & PREFETCH)) record<GLOBAL>({handle}, warp, pc, PLAIN, address, size, flags);
    return 0;
}

PATCH wavetap_shared(uint64_t handle, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags, const void*) {
    Warp warp = {__activemask()};
    if (is_watched({handle})) record<SHARED>({handle}, warp, pc, PLAIN, (uint32_t)address, size, flags);
    return 0;
}

PATCH wavetap_local(uint64_t handle, uint64_t pc, uint64_t address, uint32_t size, uint32_t flags, const void*) {
    Warp warp = {__activemask()};
    if (is_watched({handle})) record<LOCAL>({handle}, warp, pc, PLAIN, (uint32_t)address, size, flags);
    return 0;
}

// A lane that only fills with zeroes has no source.
PATCH wavetap_async_copy(uint64_t handle, uint64_t pc, uint64_t source, uint32_t destination, uint32_t size) {
    Warp warp = {__activemask()};
    if (!is_watched({handle})) return 0;
    Warp readers = {warp.ballot(source)};
    if (source) record<GLOBAL>({handle}, readers, pc, ASYNC_COPY, source, size, READ);
    record<SHARED>({handle}, warp, pc, ASYNC_COPY, destination, size, WRITE);
    return 0;
}

// Eight lanes give the rows of each matrix, and the addresses of any others mean nothing.
PATCH wavetap_matrix(uint64_t handle, uint64_t pc, uint32_t address, uint32_t size, uint32_t flags, uint32_t matrices,
                     const void*) {
    Warp rows = {__activemask() & ~0u >> (32 - 8 * matrices)};
    if (is_watched({handle}) && laneid() < 8 * matrices) record<SHARED>({handle}, rows, pc, MATRIX, address, size, flags);
    return 0;
}
