// What the plugin and the agent say to each other. wavetap-wire's record/simulated.rs has the same
// events and structs, and says what they mean.
#pragma once
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace wavetap {

enum class Event : uint64_t { request, instruction, source, buffer, missed, end };
enum class Space : uint8_t { global, shared, local };
enum class Kind : uint8_t { load, store, atomic };

struct Request {
  uint64_t instruction, block, active_lanes;
  uint32_t first_thread;
  Space space;
  Kind kind;
  uint8_t bytes, is_async_copy;  // The collector reads the second as an `Instruction`.
};

struct Instruction {
  uint64_t id;
  uint32_t offset, line, column, function_bytes;
};

struct Buffer {
  uint64_t number, bytes;
};

static_assert(sizeof(Request) == 32 && sizeof(Instruction) == 24);

// A global address is its buffer's number, and this many bits of offset.
constexpr unsigned offset_bits = 36;
// The agent cuts a longer message short.
constexpr size_t longest_message = 8 << 10;

template <typename Body>
std::string bytes_of(const Body& body) {
  return {reinterpret_cast<const char*>(&body), sizeof body};
}

// A launch that the agent wants inspected.
struct Order {
  uint64_t correlation, first_block, last_block;
  void (*deliver)(uint64_t correlation, Event event, const char* message, size_t bytes);

  void send(Event event, std::string_view message) const {
    deliver(correlation, event, message.data(), message.size());
  }
};

}  // namespace wavetap
