#include "codecs.hpp"

#include <png.h>
#include <turbojpeg.h>
#include <zlib.h>

#include <algorithm>
#include <utility>

#include "lib/fail.hpp"
#include "lib/reading.hpp"

namespace tare {
namespace {

constexpr Index most_pixels = Index{1} << 28;
// Neither format packs more: a PNG has a bit for each pixel before it is deflated, and a JPEG one
// for each 8 x 8. A small image is taken on trust, for the sake of JPEG's rare arithmetic code.
constexpr Index most_pixels_in_byte = 8 * best_deflate_ratio;
constexpr Index most_pixels_on_trust = Index{1} << 24;
constexpr std::size_t png_signature = 8;
constexpr int jpeg_quality = 95;

using Jpeg = std::unique_ptr<void, int (*)(tjhandle)>;

Array room_for(const std::string& name, Index bytes, Index height, Index width, int channels) {
  if (height < 1 || width < 1 || height > most_pixels / width)
    fail("{}: it has {} x {} pixels; the limit is 2^28", name, width, height);
  if (height * width > std::max(bytes * most_pixels_in_byte, most_pixels_on_trust))
    fail("{}: it is cut off or damaged: {} bytes cannot hold {} x {} pixels", name, bytes, width,
         height);
  return room_to_read(name, {height, width, channels}, DType::u8);
}

// libpng would blend in linear light, which no viewer does.
Array laid_on_white(const Array& with_alpha) {
  const Index colours = with_alpha.shape()[2] - 1;
  Array pixels =
      Array::uninitialized({with_alpha.shape()[0], with_alpha.shape()[1], colours}, DType::u8);
  std::uint8_t* next = pixels.writable<std::uint8_t>().data();
  const std::span<const std::uint8_t> values = with_alpha.span<std::uint8_t>();
  for (auto pixel = values.begin(); pixel != values.end(); pixel += colours + 1) {
    for (Index c = 0; c < colours; ++c)
      *next++ = static_cast<std::uint8_t>(
          (pixel[c] * pixel[colours] + 255 * (255 - pixel[colours]) + 127) / 255);
  }
  return pixels;
}

// A chunk is its length, its type, its data and a checksum. The last one may be cut off.
template <class Visit>
void for_each_chunk(std::string_view png, const Visit& visit) {
  constexpr std::size_t frame = 12;
  png.remove_prefix(std::min(png_signature, png.size()));
  while (png.size() >= 8) {
    const std::size_t length = png_get_uint_32(reinterpret_cast<png_const_bytep>(png.data()));
    const std::string_view chunk = png.substr(0, frame + length);
    visit(chunk, chunk.substr(4, 4), chunk.substr(8, length));
    png.remove_prefix(chunk.size());
  }
}

// libpng would inflate and keep up to a thousand comments of 8 MB each, and as many profiles.
std::string without_comments(std::string_view png) {
  std::string kept{png.substr(0, png_signature)};
  kept.reserve(png.size());
  bool has_profile = false;
  for_each_chunk(png, [&](std::string_view chunk, std::string_view type, std::string_view) {
    const bool is_spare = type == "iCCP" && std::exchange(has_profile, true);
    if (type != "zTXt" && type != "iTXt" && !is_spare) kept += chunk;
  });
  return kept;
}

// libpng would inflate whatever follows the last row, however much. What is damaged is left to it.
bool expands_past(std::string_view png, std::uint64_t most_bytes) {
  z_stream stream{};
  int status = inflateInit(&stream);
  for_each_chunk(png, [&](std::string_view, std::string_view type, std::string_view data) {
    if (type != "IDAT") return;
    stream.next_in = reinterpret_cast<Bytef*>(const_cast<char*>(data.data()));
    stream.avail_in = static_cast<uInt>(data.size());
    while (status == Z_OK && stream.avail_in > 0 && stream.total_out <= most_bytes) {
      Bytef discarded[1 << 15];
      stream.next_out = discarded;
      stream.avail_out = sizeof discarded;
      status = inflate(&stream, Z_NO_FLUSH);
    }
  });
  const bool is_past = stream.total_out > most_bytes;
  inflateEnd(&stream);
  return is_past;
}

Array decode_png(const std::string& name, std::string_view file) {
  const std::string bytes = without_comments(file);
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  const std::unique_ptr<png_image, void (*)(png_imagep)> cleanup{&image, png_image_free};
  if (png_image_begin_read_from_memory(&image, bytes.data(), bytes.size()) != 0) {
    image.format &= PNG_FORMAT_FLAG_COLOR | PNG_FORMAT_FLAG_ALPHA;
    image.flags |= PNG_IMAGE_FLAG_16BIT_sRGB;  // scale 16 bits down, with no change of gamma
    Array pixels = room_for(name, std::ssize(bytes), image.height, image.width,
                            static_cast<int>(PNG_IMAGE_PIXEL_CHANNELS(image.format)));
    // Two bytes for each value, a few for each row, and the little that some encoders leave over.
    if (expands_past(bytes, 2 * pixels.bytes() + 16 * std::uint64_t{image.height} + (1 << 16)))
      fail("{}: the PNG data expands far past its {} x {} pixels", name, image.width, image.height);
    if (png_image_finish_read(&image, nullptr, pixels.writable_data(), 0, nullptr) != 0)
      return (image.format & PNG_FORMAT_FLAG_ALPHA) != 0 ? laid_on_white(pixels) : pixels;
  }
  fail("{}: the PNG data is cut off or damaged ({})", name,
       static_cast<const char*>(image.message));
}

Array decode_jpeg(const std::string& name, std::string_view bytes) {
  const Jpeg decoder{tjInitDecompress(), tjDestroy};
  if (!decoder) throw std::bad_alloc{};
  // Cameras often leave spare bytes between the parts, which does no harm.
  const auto is_harmless = [&] {
    return tjGetErrorCode(decoder.get()) == TJERR_WARNING &&
           std::string_view{tjGetErrorStr2(decoder.get())}.find("extraneous") !=
               std::string_view::npos;
  };
  const auto require = [&](int status) {
    if (status != 0 && !is_harmless())
      fail("{}: the JPEG data is cut off or damaged ({})", name, tjGetErrorStr2(decoder.get()));
  };
  const auto* const data = reinterpret_cast<const unsigned char*>(bytes.data());
  int width = 0;
  int height = 0;
  int sampling = 0;
  int colours = 0;
  require(
      tjDecompressHeader3(decoder.get(), data, bytes.size(), &width, &height, &sampling, &colours));
  if (colours == TJCS_CMYK || colours == TJCS_YCCK)
    fail("{}: the JPEG is CMYK; save it as RGB", name);
  const bool is_grey = colours == TJCS_GRAY;
  Array pixels = room_for(name, std::ssize(bytes), height, width, is_grey ? 1 : 3);
  const auto decode = [&](int flags) {
    return tjDecompress2(decoder.get(), data, bytes.size(), pixels.writable<std::uint8_t>().data(),
                         0, 0, 0, is_grey ? TJPF_GRAY : TJPF_RGB,
                         TJFLAG_ACCURATEDCT | TJFLAG_LIMITSCANS | flags);
  };
  // Left to go on after a warning, libjpeg makes up all the pixels that are missing.
  const int status = decode(TJFLAG_STOPONWARNING);
  require(status != 0 && is_harmless() ? decode(0) : status);
  return pixels;
}

}  // namespace

Array decode_image(const std::string& name, std::string_view bytes) {
  if (bytes.starts_with("\x89PNG")) return decode_png(name, bytes);
  if (bytes.starts_with("\xff\xd8")) return decode_jpeg(name, bytes);
  fail("{}: not a PNG or JPEG file", name);
}

std::string encode_png(const std::string& name, const Array& pixels) {
  png_image image{};
  image.version = PNG_IMAGE_VERSION;
  image.height = static_cast<png_uint_32>(pixels.shape()[0]);
  image.width = static_cast<png_uint_32>(pixels.shape()[1]);
  image.format = pixels.shape()[2] == 3 ? PNG_FORMAT_RGB : PNG_FORMAT_GRAY;
  png_alloc_size_t size = PNG_IMAGE_PNG_SIZE_MAX(image);
  std::string bytes(size, '\0');
  if (png_image_write_to_memory(&image, bytes.data(), &size, 0, pixels.data(), 0, nullptr) == 0)
    fail("{}: cannot be written as PNG: {}", name, static_cast<const char*>(image.message));
  bytes.resize(size);
  return bytes;
}

std::string encode_jpeg(const std::string& name, const Array& pixels) {
  const Jpeg encoder{tjInitCompress(), tjDestroy};
  if (!encoder) throw std::bad_alloc{};
  const bool is_grey = pixels.shape()[2] == 1;
  unsigned char* data = nullptr;
  unsigned long size = 0;
  const int status = tjCompress2(
      encoder.get(), pixels.span<std::uint8_t>().data(), static_cast<int>(pixels.shape()[1]), 0,
      static_cast<int>(pixels.shape()[0]), is_grey ? TJPF_GRAY : TJPF_RGB, &data, &size,
      is_grey ? TJSAMP_GRAY : TJSAMP_444, jpeg_quality, TJFLAG_ACCURATEDCT);
  const std::unique_ptr<unsigned char, void (*)(unsigned char*)> cleanup{data, tjFree};
  if (status != 0) fail("{}: cannot be written as JPEG: {}", name, tjGetErrorStr2(encoder.get()));
  return {reinterpret_cast<const char*>(data), size};
}

}  // namespace tare
