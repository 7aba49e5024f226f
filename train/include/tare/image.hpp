// Single images, as [channels, height, width].
#pragma once

#include <filesystem>
#include <tare/tensor.hpp>

namespace tare {

/// How an image is read.
struct ImageOptions {
  int channels = 0;  ///< 1 for grey, 3 for RGB, or 0 for whichever of those the file holds.
};

/// A PNG or JPEG file, whatever its name ends in: as u8, or from 16 bits as f32 from 0 to 1. It is
/// turned upright by its EXIF orientation, CMYK becomes RGB, and what is transparent is laid on
/// white. The values are the stored ones, whatever the gamma or colour profile.
/// Throws if it is missing, cut off, damaged, of another format or has more than 2^28 pixels.
Tensor read_image(const std::filesystem::path& path, const ImageOptions& options = {});

/// Writes 1 or 3 channels, or [height, width], as PNG or JPEG by the name's ending. Floating values
/// go from 0 to 1, and are clamped. Throws on another ending or shape, and leaves an older file
/// whole.
void write_image(const Tensor& image, const std::filesystem::path& path);

/// Bilinear, and averaged where it shrinks, as Pillow's. u8 stays u8. Unlike `resize`, it has no
/// gradient. Throws unless the image has 3 axes, and old and new sizes are positive.
Tensor resize_image(const Tensor& image, Size2d size);

}  // namespace tare
