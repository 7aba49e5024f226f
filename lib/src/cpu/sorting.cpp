// Every dtype is sorted by unsigned keys that have the order of its values.
#include "sorting.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <vector>

#include "lib/storage.hpp"

namespace tare::raw {
namespace {

template <class Key>
struct Keyed {
  Key key;
  Key position;

  bool operator<(const Keyed& other) const {
    return (key < other.key) | ((key == other.key) & (position < other.position));
  }
};

// A float's bits grow with its magnitude, so those of a negative one are inverted.
template <class Key, class T>
Key sort_key(T value) {
  constexpr Key sign = Key{1} << (8 * sizeof(Key) - 1);
  if constexpr (std::is_integral_v<T>) {
    return static_cast<Key>(value) ^ sign;
  } else {
    using Float = std::conditional_t<sizeof(Key) == 8, double, float>;
    const Float number = static_cast<Work<T>>(value) + Float{0};  // -0 becomes 0
    const auto bits = std::bit_cast<Key>(number);
    const Key negative = Key{0} - (bits >> (8 * sizeof(Key) - 1));
    return (bits ^ (negative | sign)) | (Key{0} - Key{number != number});
  }
}

// A byte at a time from the lowest, which is stable.
template <class Key>
void radix_sort(std::vector<Keyed<Key>>& items, std::vector<Keyed<Key>>& spare) {
  const auto digit = [](Key key, std::size_t place) { return (key >> (8 * place)) & 0xffU; };
  std::array<std::array<Key, 256>, sizeof(Key)> counts{};
  for (const Keyed<Key> item : items) {
    for (std::size_t place = 0; place < sizeof(Key); ++place)
      ++counts[place][digit(item.key, place)];
  }
  spare.resize(items.size());
  for (std::size_t place = 0; place < sizeof(Key); ++place) {
    std::array<Key, 256>& next = counts[place];
    if (next[digit(items[0].key, place)] == items.size()) continue;
    std::exclusive_scan(next.begin(), next.end(), next.begin(), Key{0});
    for (const Keyed<Key> item : items) spare[next[digit(item.key, place)]++] = item;
    items.swap(spare);
  }
}

// The smallest `count` are kept in a heap, whose top most of the others do not beat. The keys are
// looked at a block at a time, which the compiler vectorizes.
template <class Key, class KeyAt>
void select_smallest(std::vector<Keyed<Key>>& heap, Index length, const KeyAt& key_at) {
  constexpr Index block = 32;
  std::make_heap(heap.begin(), heap.end());
  for (Index first = std::ssize(heap); first < length; first += block) {
    const Index size = std::min(block, length - first);
    const Key top = heap[0].key;
    Key keys[block];
    Key beats = 0;
    for (Index j = 0; j < size; ++j) beats |= Key{(keys[j] = key_at(first + j)) < top};
    for (Index j = 0; beats != 0 && j < size; ++j) {
      if (keys[j] >= heap[0].key) continue;
      std::pop_heap(heap.begin(), heap.end());
      heap.back() = {keys[j], static_cast<Key>(first + j)};
      std::push_heap(heap.begin(), heap.end());
    }
  }
  std::sort_heap(heap.begin(), heap.end());
}

constexpr Index short_line = 64;

// The place of each element of a short line is the number of those that go before it. Counting
// them takes no branch, of which a sort would mispredict one or two for each element.
template <class Key, class KeyAt>
void sort_by_counting(std::vector<Keyed<Key>>& items, const KeyAt& key_at) {
  constexpr Key group = 8;
  const auto length = static_cast<Key>(items.size());
  Key keys[short_line];
  for (Key j = 0; j < length; ++j) keys[j] = key_at(j);
  for (Key first = 0; first < length; first += group) {
    Key own[group];
    Key places[group] = {};
    for (Key i = 0; i < group; ++i) own[i] = keys[std::min(first + i, length - 1)];
    for (Key j = 0; j < length; ++j) {
#pragma GCC unroll 1  // so that this loop is the one in vectors
      for (Key i = 0; i < group; ++i)
        places[i] += (keys[j] < own[i]) | ((keys[j] == own[i]) & (j < first + i));
    }
    for (Key i = 0; i < group && first + i < length; ++i) items[places[i]].position = first + i;
  }
}

template <class Key, class T>
void sort_lines(const Lines& lines, Index begin, Index end, Index count, bool descending,
                const T* x, Index* positions) {
  const Index inner = lines.inner;
  const Key inversion = descending ? ~Key{0} : Key{0};
  const bool selects = count <= lines.length / 32;
  std::vector<Keyed<Key>> items(selects ? count : lines.length);
  std::vector<Keyed<Key>> spare;
  for (Index line = begin; line < end; ++line) {
    const T* const from = x + line / inner * lines.pitch + line % inner;
    const auto key_at = [=](Index j) { return sort_key<Key>(from[j * inner]) ^ inversion; };
    if (!selects && lines.length <= short_line) {
      sort_by_counting(items, key_at);
    } else {
      for (Index j = 0; j < std::ssize(items); ++j) items[j] = {key_at(j), static_cast<Key>(j)};
      selects ? select_smallest(items, lines.length, key_at) : radix_sort(items, spare);
    }
    Index* const to = positions + line / inner * count * inner + line % inner;
    for (Index j = 0; j < count; ++j) to[j * inner] = static_cast<Index>(items[j].position);
  }
}

}  // namespace

void sorted_positions(const Lines& lines, Index begin, Index end, Index count, bool descending,
                      DType dtype, const void* x, Index* positions) {
  with_element(dtype, [&]<class T>(T) {
    const T* const values = static_cast<const T*>(x);
    if constexpr (sizeof(T) <= 4) {
      if (lines.length <= UINT32_MAX)
        return sort_lines<std::uint32_t>(lines, begin, end, count, descending, values, positions);
    }
    sort_lines<std::uint64_t>(lines, begin, end, count, descending, values, positions);
  });
}

}  // namespace tare::raw
