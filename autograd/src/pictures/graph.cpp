#include "graph.hpp"

#include "graphviz.hpp"
#include "lib/fail.hpp"

namespace tare {
namespace {

constexpr std::size_t most_cards = 1000;
constexpr std::size_t widest_line = 44;
constexpr std::size_t longest_text = 400;

// Graphviz reads backslashes and HTML entities in a label. Long text breaks after a comma.
std::string label_of(std::string_view text, bool wraps) {
  std::string label;
  std::size_t width = 0;
  for (const char c : text) {
    if (label.size() > longest_text && (c & 0xc0) != 0x80) return label + "...";
    const bool breaks = wraps && c == ' ' && label.ends_with(',') && width > widest_line / 2 &&
                        text.size() > widest_line;
    width = breaks ? 0 : width + 1;
    label += breaks      ? "\\n"
             : c == '\\' ? "\\\\"
             : c == '"'  ? "\\\""
             : c == '&'  ? "&amp;"
                         : std::string(1, c);
  }
  return label;
}

}  // namespace

std::string dot_of(const Story& story) {
  constexpr std::string_view fills[] = {"#dbeafe", "#f1f1f1", "#ffffff"};  // by kind
  std::string dot = R"(digraph tape {
  ranksep=0.35; nodesep=0.3;
  node [shape=box, style="rounded,filled", color="#64748b", fontname="monospace", fontsize=11];
  edge [color="#64748b", arrowsize=0.7];
)";
  for (std::size_t i = 0; i < story.cards.size(); ++i) {
    const Card& card = story.cards[i];
    std::string value = label_of(card.value, false);  // the shape, and then the elements
    if (const std::size_t colon = value.find(": "); colon != std::string::npos)
      value.replace(colon, 2, "\\n");
    const bool is_graded = !card.gradient.empty();
    dot += fmt::format("  v{0} [id=v{0}, {1}fillcolor=\"{2}\", label=\"{3}\\n{4}{5}\"];\n", i,
                       is_graded ? "class=graded, " : "", fills[static_cast<int>(card.kind)],
                       label_of(card.title, true), value,
                       is_graded ? "\\n" + label_of(card.gradient, false) : "");
    for (const std::size_t source : card.sources)
      dot += fmt::format("  v{0} -> v{1} [class=\"from{0} to{1}\"{2}];\n", source, i,
                         card.kind == Card::Kind::constant ? ", style=dashed" : "");
  }
  return dot + "}\n";
}

std::string svg_of(const Story& story) {
  if (story.cards.size() > most_cards) {
    fail(
        "to_svg: the tape has {} values, and the limit for a drawing is {}; to_text and to_dot "
        "have none",
        story.cards.size(), most_cards);
  }
  std::string svg = run_dot(dot_of(story));
  svg.erase(0, svg.find("<svg"));
  return svg.insert(svg.find('>') + 1,
                    "<style>.graded text:last-of-type { fill: #b91c1c }</style>");
}

}  // namespace tare
