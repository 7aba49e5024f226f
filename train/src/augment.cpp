#include "augment.hpp"

#include <algorithm>
#include <optional>

#include "lib/fail.hpp"
#include "lib/image_moves.hpp"
#include "lib/raw.hpp"

namespace tare {
namespace {

using Move = raw::ImageMove;  // in pixels of the input

// The planes of [N, C, H, W] may be a multiple of the input's, which are `input` in size.
Array moved(const Array& images, std::span<const Move> moves, Size2d input) {
  std::vector<Move> scaled(moves.begin(), moves.end());
  for (Move& move : scaled) {
    move.down = move.down * images.shape()[2] / input.height;
    move.across = move.across * images.shape()[3] / input.width;
  }
  return raw::move_images(images, scaled);
}

// Whether one side is the other times the same whole number, down and across.
bool is_scaled(Size2d a, Size2d b) {
  return std::min(a.height, b.height) > 1 && a.height * b.width == a.width * b.height &&
         std::max(a.height, b.height) % std::min(a.height, b.height) == 0;
}

// Targets come as the model gives its outputs, so the batch's own layout is tried first.
std::optional<Layout> layout_of_images(const Shape& shape, Size2d input, Layout usual) {
  const auto size_under = [&](Layout layout) {
    return layout == Layout::nchw ? Size2d{shape[2], shape[3]} : Size2d{shape[1], shape[2]};
  };
  for (const Layout layout : {usual, usual == Layout::nchw ? Layout::nhwc : Layout::nchw}) {
    if (size_under(layout) == input || is_scaled(size_under(layout), input)) return layout;
  }
  return std::nullopt;
}

Array moved_targets(const Array& targets, const Shape& inputs, std::span<const Move> moves,
                    const BatchOptions& options) {
  const Size2d input{inputs[2], inputs[3]};
  const Shape& shape = targets.shape();
  const auto refuse = [&](std::string_view why) {
    fail("batches: flips and crops move images {}, and the targets {} {}", inputs, shape, why);
  };
  if (shape.rank() == 2 && input.width > 1 &&
      (shape[1] == inputs.elements(1) || shape[1] == inputs.elements(2)))
    refuse("may be flattened images; shape them as [N, C, H, W] to move them, or else [N, K, 1]");
  if (shape.rank() < 3 || shape[0] != inputs[0]) return targets;

  const bool is_map = shape.rank() == 3;
  if (is_map && (shape[1] < input.height || !is_scaled({shape[1], shape[2]}, input)) &&
      Size2d{shape[1], shape[2]} != input) {
    // With other proportions they are no maps of the image, but such as a sequence of vectors.
    const double ratio =
        static_cast<double>(shape[1] * input.width) / static_cast<double>(shape[2] * input.height);
    if (std::min(shape[1], shape[2]) < 2 || ratio < 0.8 || ratio > 1.25) return targets;
    refuse("may be maps of them; shape them as [N, 1, H, W] to move them, or else [N, K, 1]");
  }
  const Array images = is_map ? targets.reshape({shape[0], 1, shape[1], shape[2]}) : targets;
  const std::optional<Layout> layout =
      images.rank() == 4
          ? layout_of_images(images.shape(), input, is_map ? Layout::nchw : options.layout)
          : std::nullopt;
  if (!layout) refuse("are not those images at some scale; augment both in your own Dataset");
  const Array planes = raw::permute(images, raw::layout_order(4, *layout, Layout::nchw));
  if (options.crop > 0 && planes.shape()[2] < input.height)
    refuse("are too coarse to follow a crop; augment both in your own Dataset");
  return raw::permute(moved(planes, moves, input), raw::layout_order(4, Layout::nchw, *layout))
      .reshape(shape);
}

}  // namespace

Batch augment(const Batch& batch, const BatchOptions& options, Generator generator, Index first) {
  const Shape& shape = batch.inputs.shape();
  if (shape.rank() != 4)
    fail("batches: flips and crops need images [N, C, H, W], but the inputs are {}",
         describe(batch.inputs.value()));
  if (options.crop >= std::min(shape[2], shape[3]))
    fail("batches: a crop of {} would leave nothing of images of {} x {}", options.crop, shape[2],
         shape[3]);
  const std::vector<double> draws =
      generator.uniform({first + shape[0], 3}, 0, 1, DType::f64).to_vector<double>();
  const auto shift = [&](double draw) {
    return static_cast<Index>(draw * static_cast<double>(2 * options.crop + 1)) - options.crop;
  };
  std::vector<Move> moves;
  for (Index row = first; row < first + shape[0]; ++row) {
    const double* const draw = &draws[3 * row];
    moves.push_back({shift(draw[0]), shift(draw[1]), options.flip && draw[2] < 0.5});
  }
  return {moved(batch.inputs.value(), moves, {shape[2], shape[3]}),
          moved_targets(batch.labels.value(), shape, moves, options)};
}

}  // namespace tare
