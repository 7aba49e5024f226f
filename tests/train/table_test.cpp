// Tables, as people and spreadsheets save them.
#include <cmath>
#include <regex>

#include "support/testing.hpp"

namespace {

using Edits = std::vector<std::pair<std::string, std::string>>;

// Written with | between the cells, so that each spelling can be put in by plain replacement.
const std::string plants =
    "height|weight|soil|planted|kind\n"
    "1.5|1200.5|clay|2024-03-14|fern\n"
    "2.25|980|sand|2024-01-02|rosé\n"
    "-0.5||clay|2024-12-25|fern\n"
    "4|2400|sand|2024-07-04|rosé\n"
    "3.125|1100|clay|2024-02-29|fern\n"
    "0.75|1750|sand|2024-10-31|rosé\n";

std::string edited(const Edits& edits) {
  std::string text = plants;
  for (const auto& [from, to] : edits) text = std::regex_replace(text, std::regex{from}, to);
  return std::regex_replace(text, std::regex{"\\|"}, ",");
}

struct Loaded {
  std::string notes;
  PreparedData data;

  explicit Loaded(const std::string& text, DataOptions options = {.label = "kind"})
      : data{prepare_data(Folder{}.write("t.csv", text), noting(std::move(options)))} {}

  DataOptions noting(DataOptions options) {
    options.read.note = [this](const std::string& note) { notes += note + '\n'; };
    return options;
  }

  Tensor examples(const std::string& text) {
    return data.preparation.examples(Folder{}.write("new.csv", text), noting({}).read).inputs();
  }
};

}  // namespace

TEST_CASE("a table's numbers are standardised on the training rows, and its text is encoded") {
  Loaded loaded{"x,colour,y\n1,red,a\n3,blue,a\n1,red,b\n3,blue,b\n,red,c\n",
                {.label = "y", .test_share = 0.01}};
  CHECK(loaded.data.split.train.size() == 4);
  CHECK(loaded.data.split.train.legend().class_names == std::vector<std::string>{"a", "b", "c"});
  CHECK(holds(loaded.notes, "'x' has 1 empty or missing cell, from row 6"));
  const Tensor x = slice(loaded.data.split.train.inputs(), 1, -1, 99);
  CHECK(mean(x).item() == Approx(0).margin(1e-6));
  CHECK(sum(square(x)).item() == Approx(3));  // three values of variance 1, and the filled 0

  const Tensor fresh = loaded.examples("other;X;Colour\n9;;RED\n9;;green\n");
  CHECK(sum(slice(fresh, 0, 0, 1)).item() == 1);
  CHECK(sum(abs(slice(fresh, 0, 1, 2))).item() == 0);
  CHECK(holds(loaded.notes, "'green' in row 3"));
  CHECK(Preparation{loaded.data.preparation.to_json()}.answers(tensor({{0.F, 0.F, 1.F}})) ==
        std::vector<std::string>{"c"});
}

TEST_CASE("one table saved in many ways gives the same examples") {
  Loaded clean{edited({})};
  const std::string iso = "(\\d{4})-(\\d\\d)-(\\d\\d)";
  const std::string whole = "^([^]*)$";
  for (const Edits& edits : std::vector<Edits>{
           {{"\\|", "\t"}},
           {{"\\|", ";"}, {"\\.", ","}},
           {{"\\|", ";"}, {"\\.", ","}, {";(\\d)(\\d{3})([,;])", ";$1.$2$3"}, {iso, "$3.$2.$1"}},
           {{"\\|(\\d)(\\d{3})([.|])", "|\"$1,$2$3\""},
            {"\\.\"5", ".5\""},
            {"\\|\"([a-z])", "\"|$1"}},
           {{"\\|(\\d)(\\d{3})([.|])", "|€ $1\u00a0$2$3"}, {"-0.5", "(0.5)"}},
           {{"\n", "\r\n"}, {whole, "\xef\xbb\xbf$1"}},
           {{"\n", "\r"}},
           {{"\n", "\n\n||||\n"}},
           {{"\n", "||\n"}},
           {{whole, "Plants, by kind\nkind||||\n\n$1"}},
           {{"\\|", ";"}, {whole, "sep=;\n$1"}},
           {{whole, "# exported; do not edit\n$1\nSource: the garden"}},
           {{whole, "$1Total|7430.5|||\n"}},
           {{"\n4\\|", "\nheight|weight|soil|planted|kind\n4|"}},
           {{"([^|\n]+)", "\"$1\""}},
           {{"\\|", " | "}},
           {{whole, "Label:|kind\n$1Summe||||\n"}, {"Summe[|]{4}", "|7430.5|||"}},
           {{"\n([^|\n]+)", "\nrow $1|$1"}},
           {{"kind", "KIND"}, {"height", "Height"}, {"sand\\|2024-01", "SAND|2024-01"}},
           {{"04\\|rosé", "04|rose\u0301"}},
           {{"([^|\n]*)\\|([^\n]*)", "$2|$1"}},
           {{"\\|\\|clay", "|N/A|clay"}, {"\n4\\|", "\n+4.0E+00|"}, {"-0.5", "−.5"}},
           {{iso, "$2/$3/$1"}},
           {{iso, "$3/$2/$1 00:00"}},
           {{"2024-03-14", "Thursday 14th March 2024"},
            {"2024-01-02", "Jan 2 2024"},
            {"2024-12-25", "25-Dec-24"},
            {"07-04", "07-04T00:00:00Z"}}}) {
    const std::string text = edited(edits);
    CAPTURE(text);
    const Loaded other{text};
    CHECK(distance(other.data.split.train.inputs(), clean.data.split.train.inputs()) == 0);
    CHECK(values(other.data.split.train.labels()) == values(clean.data.split.train.labels()));
    CHECK(distance(clean.examples(text), clean.examples(edited({}))) == 0);
  }
}

TEST_CASE("another encoding is read when it is named, and otherwise asked for") {
  const std::string latin = edited({{"é", "\xe9"}});
  CHECK_REFUSED(Loaded{latin}, "line 3", "--encoding");
  const Loaded named{latin, {.label = "kind", .read = {.encoding = "windows-1252"}}};
  CHECK(named.data.split.train.legend().class_names.at(1) == "rosé");
}

TEST_CASE("a bad or ambiguous cell is named by row and column") {
  CHECK_REFUSED(Loaded{edited({{"2400", "24oo"}})}, "t.csv: row 5, column 'weight': '24oo'");
  CHECK_REFUSED(Loaded{edited({{"^", "A title\n\n"}, {"3.125", "inf"}})}, "row 8, column 'height'");
  CHECK_REFUSED(Loaded{edited({{"2024-02-29", "2023-02-29"}})}, "row 6, column 'planted'");
  CHECK_REFUSED(Loaded{edited({{"\\|", ";"}, {"2\\.25", "2,25"}})}, "row 3",
                "another decimal mark");
  CHECK_REFUSED(Loaded{edited({{"980", "9|80"}})}, "row 3 has 6 cells");
  CHECK_REFUSED(Loaded{edited({{"980", "\"980"}})}, "row 3", "quote");
  CHECK_REFUSED(Loaded{edited({{"soil", "weight"}})}, "both named 'weight'");
  CHECK_REFUSED(Loaded(edited({}), {.label = "sort"}), "no column 'sort'", "'planted', 'kind'");
  CHECK_REFUSED(Loaded{edited({})}.examples("height,soil\n1,clay\n"), "'planted', 'weight'");
  CHECK_REFUSED(Loaded{""}, "no table");

  const std::string marks = "x;kind\n1,200;a\n3,400;a\n5,600;b\n7,800;b\n";
  CHECK_REFUSED(Loaded{marks}, "row 2", "--decimal");
  CHECK(holds(Loaded{marks, {.label = "kind", .read = {.decimal = ','}}}.data.preparation.to_json(),
              R"("decimal":",")"));
  CHECK_REFUSED(Loaded{"x,kind\n1/2/2024,a\n3/4/2024,a\n5/6/2024,b\n"}, "row 2", "--dates");
}

TEST_CASE("a label is a class or an amount, and is answered in the user's own terms") {
  std::string text = "id,x,grade,price,code\n";
  for (int i = 0; i < 40; ++i) {
    for (const int cell : {i, i % 7, 3 + i % 2 * 4}) text += std::to_string(cell) + ',';
    text += std::to_string(1e6 + i % 2 * 5.5) + (i % 2 == 0 ? ",007\n" : ",010\n");
  }
  const Loaded grades{text, {.label = "grade"}};
  CHECK(grades.data.preparation.answers(tensor({{0.F, 1.F}})).at(0) == "7");
  CHECK(grades.data.preparation.answers_are_numbers());
  CHECK(values(sum(grades.data.split.test.labels())) == Values{4});  // each class has its share
  CHECK(holds(grades.notes, "'id' is left out"));
  CHECK(Loaded{text, {.label = "code"}}.data.preparation.answers(tensor({{1.F, 0.F}})).at(0) ==
        "007");
  CHECK(Loaded{text, {.label = "grade", .task = Task::regress}}.data.preparation.is_regression());

  const Loaded prices{text, {.label = "price"}};
  for (const std::string& answer : prices.data.preparation.answers(prices.data.split.test.labels()))
    CHECK(std::abs(std::stod(answer) - 1'000'002.75) == Approx(2.75).margin(1e-5));
}

TEST_CASE("a table with no header is read by column number, with or without its label") {
  Loaded loaded{"1,a,10\n2,a,30\n3,b,20\n4,b,50\n", {.label = "2", .read = {.header = false}}};
  CHECK(loaded.data.split.train.size() + loaded.data.split.test.size() == 4);
  CHECK(distance(loaded.examples("2,30\n"), loaded.examples("2,b,30\n")) == 0);
}

TEST_CASE("stray quotes stay in their own row, and proper ones may span lines") {
  const auto rows = [](const std::string& text) {
    return Loaded{"name,x,kind\n" + text}
        .data.preparation
        .examples(Folder{}.write("t.csv", "name,x,kind\n" + text),
                  {.note = [](const std::string&) {}})
        .size();
  };
  CHECK(rows("\"Big\" Jim,1,a\nJo,2,a\n5\" pipe,3,b\n\"two\nlines\",4,b\nDial \"M\",5,b") == 5);
}

TEST_CASE("a later table keeps all its rows, and is not read by another file's marks") {
  Loaded german{"x;kind\n1,5;a\n2,5;a\n3,5;b\n4,5;b\n"};
  CHECK_REFUSED(german.examples("x\n1.234\n"), "--decimal");
  CHECK_REFUSED(Loaded{"x\tkind\n1.560\ta\n920\ta\n2.100\tb\n"}, "row 2", "--decimal");
  Loaded plain{"grade,x,kind\nGood,1.5,a\nGood,2.5,a\nPoor,3.5,b\nPoor,4.5,b\n",
               {.label = "kind", .ignore = {"grade"}}};
  CHECK(plain.examples("x\n1.234\n\"\"\n5\n").shape()[0] == 3);
  CHECK(plain.examples("grade,x\nGood,1\nAverage,2\n").shape()[0] == 2);
  CHECK(distance(plain.examples(std::string{"\xff\xfe"
                                            "x\0\n\0"
                                            "5\0",
                                            8}),
                 plain.examples("x\n5")) == 0);
  const Loaded lined_up{"  1.5   a\n 12.5   a\n  3.5   b\n  4.5   b\n",
                        {.label = "2", .read = {.separator = ' ', .header = false}}};
  CHECK(lined_up.data.split.train.size() == 3);
}

TEST_CASE("a table that cannot be split into shares, or a damaged preparation, is refused") {
  CHECK_REFUSED(Loaded{"x,kind\n1,a\n2,b\n3,c\n"}, "no class has two");
  CHECK_REFUSED(Loaded(edited({}), {.label = "kind", .test_share = 20}), "test share 20");
  const std::string steps = Loaded{edited({})}.data.preparation.to_json();
  for (const char* key : {"label", "classes", "columns", "scale"})
    CHECK_REFUSED(Preparation{std::regex_replace(steps, std::regex{key}, "lost")}, "Preparation",
                  key);
}

TEST_CASE("a preparation's numbers and depth are checked") {
  const std::string steps =
      Loaded{"x,y\n1,0.5\n2,1.5\n3,4.5\n", {.label = "y"}}.data.preparation.to_json();
  const auto with = [&](const char* from, const std::string& to) {
    return Preparation{std::regex_replace(steps, std::regex{from}, to)};
  };
  CHECK_REFUSED(with("\"columns\":0", "\"columns\":1e300"), "1e+300", "not a whole number");
  CHECK_REFUSED(with("\\[1\\]", "[-1e300]"), "not a whole number");
  CHECK_REFUSED(with("\\[1\\]", std::string(9, '[') + std::string(9, ']')), "deeper than 8");
  CHECK_REFUSED(with("\"scale\":[^}]*", "\"scale\":1e308").answers(tensor({{2.F}})), "output 2",
                "past the range");
  CHECK(with("\"targets.*", R"("targets":[{"mean":1e300,"scale":1e-300}]})")
            .answers(tensor({{2.F}}))
            .size() == 1);
}

TEST_CASE("a small table cannot stand for a vast one by ending its rows early") {
  std::string text = "kind";
  for (int column = 0; column < 8192; ++column) text += ",c" + std::to_string(column);
  for (int row = 0; row < 8200; ++row) text += "\na";
  CHECK_REFUSED(Loaded{text}, "by row 8194", "2^26 cells");
}

TEST_CASE("names that differ only in case are told apart, unless one comes twice") {
  const std::string rows = "\n1,2,3,a\n2,3,4,a\n3,4,5,b\n";
  CHECK(Loaded{"\xef\xbb\xbf\xef\xbb\xbfxy,Xy,XY,kind" + rows}.data.preparation.example() ==
        Shape{3});
  CHECK_REFUSED(Loaded{"xy,Xy,XY,kind" + rows}.examples("xy\n1\n"), "needs 3 columns", "only 'xy'");
  CHECK_REFUSED(Loaded{"xy,Xy,Xy,kind" + rows}, "both named 'Xy'");
}

TEST_CASE("long cells are matched in any case and Unicode form, however many their accents") {
  std::string composed;
  std::string apart;
  std::string accents = "x";
  for (int i = 0; i < 3000; ++i) {
    composed += "\u00c9";
    apart += "e\u0301";
    accents += "\u0301\u0316";
  }
  Loaded loaded{"x,kind\n1," + composed + "\n2," + apart + "\n3," + accents + "\n4," + accents};
  CHECK(loaded.data.preparation.outputs() == 2);
}
