#include <algorithm>
#include <cmath>
#include <set>
#include <tare/plot.hpp>

#include "lib/fail.hpp"
#include "lib/file.hpp"
#include "lib/text.hpp"

namespace tare {
namespace {

constexpr int width = 540;
constexpr int least_left = 68;
constexpr int right = 520;
constexpr int top = 36;
constexpr int bottom = 290;
constexpr std::size_t most_marked = 40;  // points on a line
constexpr const char* colours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7",
                                   "#e69f00", "#56b4e9", "#555555"};

class Axis {
 public:
  Axis(const std::set<double>& values, bool is_log, int from, int to)
      : is_log_{is_log}, from_{from}, to_{to} {
    if (!values.empty()) {
      low_ = scaled(*values.begin());
      high_ = scaled(*values.rbegin());
    }
    const bool is_flat = high_ - low_ <= 1e-9 * std::abs(high_);
    const double margin =
        is_flat ? std::max(std::abs(high_) / 100, high_ == 0 ? 1.0 : 0.0) : high_ / 25 - low_ / 25;
    low_ -= margin;
    high_ += margin;

    const bool are_whole =
        std::all_of(values.begin(), values.end(), [](double v) { return v == std::round(v); });
    if (from < to && are_whole && !values.empty() && values.size() <= (is_log ? 8 : 3)) {
      ticks.assign(values.begin(), values.end());
    } else if (is_log && high_ - low_ >= 1) {
      const int stride = 1 + static_cast<int>((high_ - low_) / 7);
      for (int power = static_cast<int>(std::floor(low_)); power < high_; power += stride) {
        for (const double digit : {1, 2, 5}) {
          if (digit == 1 || high_ - low_ < 2.5) add_tick(digit * std::pow(10, power));
        }
      }
    } else {
      add_even_ticks(is_log ? std::pow(10, low_) : low_, is_log ? std::pow(10, high_) : high_,
                     are_whole && from < to);
    }
  }

  double place(double value) const {
    return from_ + (to_ - from_) * (scaled(value) - low_) / (high_ - low_);
  }

  std::vector<double> ticks;

 private:
  double scaled(double value) const { return is_log_ ? std::log10(value) : value; }

  void add_tick(double value) {
    if (scaled(value) >= low_ && scaled(value) <= high_) ticks.push_back(value);
  }

  void add_even_ticks(double low, double high, bool whole) {
    const double rough = high / 7 - low / 7;
    const double power = std::pow(10, std::floor(std::log10(rough)));
    const double step = std::max(power * (rough > 5 * power   ? 10
                                          : rough > 2 * power ? 5
                                                              : 2),
                                 whole ? 1.0 : 0.0);
    for (int i = 0; i < 10; ++i) add_tick((std::ceil(low / step) + i) * step + 0.0);
  }

  bool is_log_;
  int from_;
  int to_;
  double low_ = 0;
  double high_ = 0;
};

// Ticks are round numbers, so this is short unless they lie close together far from zero.
std::string tick_label(double value) {
  const std::string in_full = fmt::format("{:.12g}", value);
  const std::string brief = fmt::format("{:.4g}", value);
  return in_full.size() > 8 && parse_number(brief) == parse_number(in_full) ? brief : in_full;
}

std::string text_at(double x, double y, std::string_view text, std::string_view more) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, more,
                     escape_markup(text));
}

std::string rule(double x1, double y1, double x2, double y2) {
  return fmt::format("<path d=\"M{:.1f} {:.1f}L{:.1f} {:.1f}\" stroke=\"#e2e8f0\"/>\n", x1, y1, x2,
                     y2);
}

}  // namespace

std::string to_svg(const Plot& plot) {
  std::vector<std::vector<std::pair<double, double>>> curves;
  std::set<double> xs;
  std::set<double> ys;
  for (const Series& series : plot.series) {
    if (series.x.size() != series.y.size())
      fail("to_svg: the series '{}' has {} x and {} y", series.name, series.x.size(),
           series.y.size());
    auto& points = curves.emplace_back();
    for (std::size_t i = 0; i < series.x.size(); ++i) {
      const double x = series.x[i];
      const double y = series.y[i];
      if (!std::isfinite(x + y) || (plot.log_x && x <= 0) || (plot.log_y && y <= 0)) continue;
      points.emplace_back(*xs.insert(x).first, *ys.insert(y).first);
    }
  }
  const Axis up{ys, plot.log_y, bottom, top};
  int left = least_left;
  for (const double y : up.ticks)
    left = std::max(left, 28 + 8 * static_cast<int>(tick_label(y).size()));
  const Axis across{xs, plot.log_x, left, right};
  constexpr std::string_view centred = R"(text-anchor="middle")";
  const double middle = (left + right) / 2.0;

  std::string body =
      text_at(middle, 22, plot.title, R"(text-anchor="middle" font-size="14" font-weight="bold")");
  double labelled_to = 0;
  for (const double x : across.ticks) {
    body += rule(across.place(x), top, across.place(x), bottom);
    const std::string label = tick_label(x);
    const double half = 4 * static_cast<double>(label.size());
    if (across.place(x) - half < labelled_to || across.place(x) + half > width + 4) continue;
    body += text_at(across.place(x), bottom + 16, label, centred);
    labelled_to = across.place(x) + half;
  }
  for (const double y : up.ticks)
    body += rule(left, up.place(y), right, up.place(y)) +
            text_at(left - 6, up.place(y) + 4, tick_label(y), R"(text-anchor="end")");
  body += text_at(middle, bottom + 34, plot.x_label, centred);
  body += text_at(-(top + bottom) / 2.0, 14, plot.y_label,
                  R"svg(text-anchor="middle" transform="rotate(-90)")svg");

  double legend_x = left;
  int legend_y = bottom + 56;
  for (std::size_t i = 0; i < curves.size(); ++i) {
    const Series& series = plot.series[i];
    const char* const colour = colours[i % std::size(colours)];
    std::string line;
    for (const auto& [x, y] : curves[i]) {
      line += fmt::format("{:.1f},{:.1f} ", across.place(x), up.place(y));
      if (series.joined && curves[i].size() > most_marked) continue;
      body += fmt::format(
          "<circle cx=\"{:.1f}\" cy=\"{:.1f}\" r=\"2.6\" fill=\"{}\" opacity=\"{}\"/>\n",
          across.place(x), up.place(y), colour, series.joined ? 1 : 0.45);
    }
    if (series.joined)
      body += fmt::format(
          "<polyline points=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"1.7\"/>\n", line,
          colour);
    if (series.name.empty()) continue;
    const double length = 36 + 6.8 * static_cast<double>(series.name.size());
    if (legend_x > left && legend_x + length > width)
      std::tie(legend_x, legend_y) = std::pair{left, legend_y + 18};
    body += fmt::format("<path d=\"M{:.1f} {}h16\" stroke=\"{}\" stroke-width=\"3\"/>\n", legend_x,
                        legend_y - 4, colour);
    body += text_at(legend_x + 21, legend_y, series.name, R"(text-anchor="start")");
    legend_x += length;
  }
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} "
      "{1}\" "
      "font-family=\"sans-serif\" font-size=\"12\" fill=\"#0f172a\">\n<rect width=\"100%\" "
      "height=\"100%\" fill=\"#fff\"/>\n{2}</svg>\n",
      width, legend_y + 12, body);
}

void draw(const Plot& plot, const std::filesystem::path& path) { replace_file(path, to_svg(plot)); }

}  // namespace tare
