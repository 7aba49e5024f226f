#include "report.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <tare/arithmetic.hpp>
#include <tare/image.hpp>
#include <tare/plot.hpp>
#include <tare/reductions.hpp>

#include "../images/codecs.hpp"
#include "lib/fail.hpp"
#include "lib/text.hpp"
#include "train/digits.hpp"

namespace tare {
namespace {

constexpr std::size_t most_classes_shown = 25;
constexpr std::size_t most_classes_listed = 1000;
constexpr std::size_t most_mistakes = 24;
constexpr std::size_t most_points = 1500;
constexpr Index thumbnail_side = 84;

constexpr std::string_view style = R"(<style>
body { max-width: 1120px; margin: 1.5em auto; padding: 0 1em; color: #0f172a; background: #fff;
       font: 15px/1.45 system-ui, sans-serif }
svg { max-width: 100%; height: auto; vertical-align: top }
.scrolls { overflow-x: auto }
table { border-collapse: collapse }
td, th { padding: .3em .7em; text-align: left; vertical-align: top; border-bottom: 1px solid #e2e8f0 }
.numbers td, .numbers thead th + th { text-align: right; font-variant-numeric: tabular-nums }
.numbers th { overflow-wrap: anywhere }
.warning { padding: .6em .9em; background: #fff7ed; border-left: 4px solid #d55e00 }
.matrix td, .matrix thead th { text-align: center; min-width: 2em }
.matrix th { max-width: 12em; overflow-wrap: break-word; font-size: 13px }
.pictures { display: grid; grid-template-columns: repeat(auto-fill, minmax(160px, 1fr)); gap: 1em }
figure { margin: 0; font-size: 13px; overflow-wrap: anywhere }
img { display: block; height: 84px; max-width: 100%; image-rendering: pixelated; outline: 1px solid #cbd5e1 }
small { color: #475569; overflow-wrap: anywhere }
</style>
)";

class Page {
 public:
  explicit Page(const ReportContents& contents) : in_{contents} {}

  std::string html() const {
    const std::string title = escape_markup(in_.title.empty() ? "A training run" : in_.title);
    std::string body = summary() + baseline() + "<h2>Curves</h2>\n" + curves() + class_scores();
    if (!answers_.empty()) body += (is_classifier() ? confusion() : scatter()) + mistakes();
    return fmt::format(
        "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
        "<meta name=\"viewport\" content=\"width=device-width, "
        "initial-scale=1\">\n<title>{0}</title>\n{1}<h1>{0}</h1>\n{2}</html>\n",
        title, style, body);
  }

 private:
  bool is_classifier() const { return !std::isnan(in_.judgement.scores.accuracy); }

  std::string name_of(double answer) const {
    // To a hundredth of the usual error; but not so fine that the rounding of f32 targets shows.
    if (!is_classifier())
      return with_digits_of(
          answer, std::max(in_.judgement.scores.rmse, in_.judgement.rmse_of_mean / 1000), 3);
    const auto label = static_cast<std::size_t>(answer);
    return label < legend_.class_names.size() ? escape_markup(legend_.class_names[label])
                                              : std::to_string(label);
  }

  std::string summary() const {
    constexpr std::string_view ends[] = {"It finished",
                                         "It stopped early, as the validation loss no longer fell,",
                                         "It was stopped", "It was interrupted"};
    const Scores& scores = in_.judgement.scores;
    const auto newest = in_.result.history.rbegin();
    const EpochMetrics& last = newest[newest->kept ? 1 : 0];
    const std::string score =
        is_classifier() ? fmt::format("an accuracy of <b>{:.2f}%</b> and ", 100 * scores.accuracy)
        : std::isnan(scores.rmse) ? ""
                                  : fmt::format("a root mean square error of <b>{}</b> and ",
                                                with_digits(scores.rmse, 4));
    return fmt::format(
        "<p>{} in epoch {}, after {} steps of about {} ms. On the {} {} examples, {} have {}a "
        "loss of {}.</p>\n",
        ends[static_cast<int>(in_.result.end)], last.epoch, last.step,
        with_digits(last.ms_per_step, 2), in_.data.size(), in_.split,
        in_.result.best_epoch > 0
            ? fmt::format("the weights kept from epoch {}", in_.result.best_epoch)
            : "the last weights",
        score, with_digits(scores.loss, 3));
  }

  std::string baseline() const {
    if (!assessment_) return "";
    const Assessment& found = *assessment_;
    const std::string score =
        is_classifier()
            ? fmt::format("the commonest class, {}, has an accuracy of <b>{:.2f}%</b>",
                          escape_markup(found.commonest_class), 100 * found.baseline)
            : fmt::format("the mean has an error of <b>{}</b>", with_digits(found.baseline, 4));
    std::string html =
        found.beats_baseline
            ? fmt::format("<p>The model beats the baseline: always answering {}.</p>\n", score)
            : fmt::format(
                  "<p class=\"warning\"><b>The model does not beat the baseline:</b> always "
                  "answering {}.</p>\n",
                  score);
    if (std::isnan(found.auc)) return html;
    return html + fmt::format(
                      "<p>The area under the ROC curve (AUC) is <b>{:.3f}</b>, where "
                      "guessing has 0.5.</p>\n",
                      found.auc);
  }

  std::string class_scores() const {
    if (!assessment_ || assessment_->classes.empty()) return "";
    const std::vector<ClassScores>& classes = assessment_->classes;
    const auto percent = [](double x) {
      return std::isnan(x) ? "–" : fmt::format("{:.1f}%", 100 * x);
    };
    const std::size_t listed = std::min(classes.size(), most_classes_listed);
    std::string html = fmt::format(
        "<h2>Precision and recall</h2>\n<p>Precision is how often the answer is right when it is "
        "that class; recall is how many of the class's examples are found. A dash means that there "
        "are none to count.{}</p>\n<table class=\"numbers\">\n<thead><tr><th>Class</th>"
        "<th>Examples</th><th>Precision</th><th>Recall</th></tr></thead>\n",
        listed < classes.size() ? " metrics.jsonl has the classes after these." : "");
    for (const ClassScores& one : std::span{classes}.first(listed))
      html += fmt::format("<tr><th>{}</th><td>{}</td><td>{}</td><td>{}</td></tr>\n",
                          escape_markup(one.name), one.examples, percent(one.precision),
                          percent(one.recall));
    return html + "</table>\n";
  }

  std::string curves() const {
    const RunProgress& progress = in_.progress;
    Series training{"training"};
    for (std::size_t i = 0; i < progress.curve.size(); ++i)
      training.x.push_back(static_cast<double>(
          std::min(static_cast<Index>(i + 1) * progress.curve_stride, progress.step)));
    training.y = progress.curve;
    Plot loss{.title = "Loss", .x_label = "step", .series = {training}};
    loss.log_y = std::all_of(training.y.begin(), training.y.end(), [](double y) { return y > 0; });
    Plot quality{.title = is_classifier() ? "Accuracy, in percent" : "Root mean square error",
                 .x_label = "epoch",
                 .series = {{}}};
    for (const auto& [name, share] :
         {std::pair{"test", &EpochMetrics::test}, {"validation", &EpochMetrics::validation}}) {
      Series losses{name};
      Series scores{name};
      for (const EpochMetrics& metrics : in_.result.history) {
        if (metrics.kept) continue;
        losses.x.push_back(static_cast<double>(metrics.step));
        losses.y.push_back((metrics.*share).loss);
        scores.x.push_back(static_cast<double>(metrics.epoch));
        scores.y.push_back(is_classifier() ? 100 * (metrics.*share).accuracy
                                           : (metrics.*share).rmse);
      }
      if (!std::isnan(losses.y.back())) loss.series.push_back(losses);
      if (!std::isnan(scores.y.back())) quality.series.push_back(scores);
    }
    return to_svg(loss) + (quality.series.size() > 1 ? to_svg(quality) : "");
  }

  // With many classes, those that are most often mistaken or mistakenly named.
  std::vector<double> classes_shown(std::size_t& all) const {
    std::map<double, Index> errors;
    for (const Answer& answer : answers_) {
      errors[answer.truth] += answer.given != answer.truth ? 1 : 0;
      errors[answer.given] += answer.given != answer.truth ? 1 : 0;
    }
    std::vector<double> classes;
    classes.reserve(errors.size());
    for (const auto& entry : errors) classes.push_back(entry.first);
    all = classes.size();
    std::stable_sort(classes.begin(), classes.end(),
                     [&](double a, double b) { return errors[a] > errors[b]; });
    classes.resize(std::min(all, most_classes_shown));
    std::sort(classes.begin(), classes.end());
    return classes;
  }

  std::string confusion() const {
    std::map<std::pair<double, double>, Index> counts;
    std::map<double, double> totals;
    for (const Answer& answer : answers_) {
      ++counts[{answer.truth, answer.given}];
      ++totals[answer.truth];
    }
    std::size_t all = 0;
    const std::vector<double> classes = classes_shown(all);
    std::string html = fmt::format(
        "<h2>Confusion matrix</h2>\n<p>A row is the true class, and a column the model's "
        "answer.{}</p>\n"
        "<div class=\"scrolls\"><table class=\"matrix\">\n<thead><tr><th></th>",
        all > classes.size()
            ? fmt::format(" These are the {} most confused of {} classes.", classes.size(), all)
            : "");
    for (const double given : classes) html += "<th>" + name_of(given) + "</th>";
    html += "</tr></thead>\n";
    for (const double truth : classes) {
      html += "<tr><th>" + name_of(truth) + "</th>";
      for (const double given : classes) {
        const Index count = counts[{truth, given}];
        html +=
            count == 0
                ? "<td></td>"
                : fmt::format("<td style=\"background: rgba({}, {:.2f})\">{}</td>",
                              given == truth ? "0, 114, 178" : "213, 94, 0",
                              0.6 * std::sqrt(static_cast<double>(count) / totals[truth]), count);
      }
      html += "</tr>\n";
    }
    return html + "</table></div>\n";
  }

  std::string scatter() const {
    Series points{.name = "examples", .joined = false};
    for (std::size_t i = 0; i < answers_.size(); i += 1 + answers_.size() / most_points) {
      points.x.push_back(answers_[i].truth);
      points.y.push_back(answers_[i].given);
    }
    const auto [low, high] = std::minmax_element(points.x.begin(), points.x.end());
    const Series exact{"exact", {*low, *high}, {*low, *high}};
    return "<h2>Answers against the truth</h2>\n" + to_svg({.x_label = "true value",
                                                            .y_label = "the model's answer",
                                                            .series = {points, exact}});
  }

  // An image of any range of values is stretched from black to white.
  std::string picture(Index row) const {
    Tensor x = in_.data.get({&row, 1}).inputs;
    if (x.rank() != 4 || (x.shape()[1] != 1 && x.shape()[1] != 3) ||
        (!is_floating(x.dtype()) && x.dtype() != DType::u8))
      return "";
    x = x.reshape({x.shape()[1], x.shape()[2], x.shape()[3]});
    if (x.dtype() != DType::u8) x = (x - min(x)) / maximum(max(x) - min(x), 1e-4);
    if (const Index side = std::max(x.shape()[1], x.shape()[2]); side > thumbnail_side) {
      x = resize_image(x, {std::max<Index>(x.shape()[1] * thumbnail_side / side, 1),
                           std::max<Index>(x.shape()[2] * thumbnail_side / side, 1)});
    }
    const std::string png = encode_png("report", as_pixels("report", x));
    const std::span bytes{reinterpret_cast<const std::uint8_t*>(png.data()), png.size()};
    return fmt::format(R"(<img alt="" src="data:image/png,%{:02x}">)", fmt::join(bytes, "%"));
  }

  std::string mistakes() const {
    std::vector<Answer> wrong;
    std::copy_if(answers_.begin(), answers_.end(), std::back_inserter(wrong),
                 [](const Answer& a) { return a.given != a.truth; });
    std::stable_sort(wrong.begin(), wrong.end(),
                     [](const Answer& a, const Answer& b) { return a.badness > b.badness; });
    wrong.resize(std::min(wrong.size(), most_mistakes));
    const std::string heading = "<h2>Worst mistakes</h2>\n";
    if (wrong.empty()) return heading + "<p>There are none.</p>\n";

    std::string figures;
    std::string rows;
    for (const Answer& answer : wrong) {
      const std::string name = legend_.row_name ? escape_markup(legend_.row_name(answer.row))
                                                : fmt::format("example {}", answer.row);
      const std::string given =
          name_of(answer.given) +
          (is_classifier() ? fmt::format(" ({:.0f}%)", 100 * answer.confidence) : "");
      if (const std::string image = picture(answer.row); !image.empty()) {
        figures += fmt::format(
            "<figure>{}<figcaption><b>{}</b>, taken for "
            "{}<br><small>{}</small></figcaption></figure>\n",
            image, name_of(answer.truth), given, name);
      } else {
        rows +=
            fmt::format("<tr><td>{}</td><td>{}</td><td>{}</td><td><small>{}</small></td></tr>\n",
                        name, name_of(answer.truth), given,
                        legend_.row_text ? escape_markup(legend_.row_text(answer.row)) : "");
      }
    }
    return heading +
           (rows.empty()
                ? "<div class=\"pictures\">\n" + figures + "</div>\n"
                : "<table>\n<tr><th>Example</th><th>Truth</th><th>Answer</th><th></th></tr>\n" +
                      rows + "</table>\n");
  }

  const ReportContents& in_;
  const std::vector<Answer>& answers_ = in_.judgement.answers;
  const std::optional<Assessment>& assessment_ = in_.result.history.back().assessment;
  DataLegend legend_ = in_.data.legend();
};

}  // namespace

std::string report_of(const ReportContents& contents) { return Page{contents}.html(); }

}  // namespace tare
