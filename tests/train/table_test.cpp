// Tables, as people and spreadsheets save them.
#include <cmath>
#include <numbers>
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

  Tensor examples(const std::string& text, const ReadOptions& read = {}) {
    return data.preparation.examples(Folder{}.write("new.csv", text), noting({.read = read}).read)
        .inputs();
  }

  // With those of its keys that model format 2 lacks made unknown.
  void store_as_first_release() {
    data.preparation = Preparation{
        std::regex_replace(data.preparation.to_json(), std::regex{"missing_|row_names"}, "x$&")};
  }
};

// The header, and a row for each i.
std::string table_of(const std::string& header, int rows,
                     const std::function<std::string(int)>& row) {
  std::string text = header + '\n';
  for (int i = 0; i < rows; ++i) text += row(i) + '\n';
  return text;
}

std::string a_or_b(int i) { return i % 2 == 0 ? "a" : "b"; }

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
           {{"\\|\\|", "|NA|"}, {"\\|([a-zé]+)\n", "\t\"$1\"\n"}, {"\\|", "   "}},
           {{"\\|\\|", "|NA|"}, {"\\|", " "}, {whole, "# made by hand\n# $1"}},
           {{whole, "```csv\n$1```\n"}},
           {{whole, "Label:|kind\n$1Summe|7430.5|||\n"}},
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
    // What the training table left open must be named.
    const ReadOptions open{.decimal = holds(text, "3,125")    ? ','
                                      : holds(text, "3.125;") ? '.'
                                                              : '\0',
                           .dates = holds(text, "03/14/")   ? DateOrder::month_first
                                    : holds(text, "14/03/") ? DateOrder::day_first
                                                            : DateOrder::automatic};
    CHECK(distance(clean.examples(text, open), clean.examples(edited({}))) == 0);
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

TEST_CASE("a class that is named as its column does not make a header of its row") {
  using std::to_string;
  const auto kind = [](int i) { return i % 7 == 3 ? "fraud" : "legit"; };
  const auto numbered = [&](int i) {
    return to_string(i) + ',' + to_string(i % 5) + ',' + kind(i);
  };
  for (const std::string& text :
       {table_of(",amount,fraud", 30, numbered), table_of("amount,fraud", 30, numbered),
        table_of("Payments\n,amount,fraud", 30, numbered),
        table_of(",amount,fraud", 30,
                 [&](int i) { return "r" + to_string(i) + ',' + a_or_b(i) + ',' + kind(i); }),
        table_of("amount,guess,fraud", 30,
                 [&](int i) { return to_string(i % 5) + ',' + kind(i) + ',' + kind(i); })}) {
    CAPTURE(text);
    Loaded loaded{text, {.label = "fraud"}};
    CHECK(loaded.data.split.train.size() + loaded.data.split.test.size() == 30);
    CHECK(holds(loaded.data.preparation.to_json(), R"("name":"amount")"));
    CHECK(loaded.examples(text).shape()[0] == 30);
  }
  Loaded named{table_of("x,z,kind", 8, [](int i) {
    return "r" + to_string(i) + ",1" + a_or_b(i) + "," + to_string(i % 3) + ',' + a_or_b(i);
  })};
  CHECK(named.examples("x,z\nr9,1a,2\n").shape()[0] == 1);  // too few rows to show their names
}

TEST_CASE("a later table is read with the words, separator and encoding of the training table") {
  Loaded loaded{
      "x:town:kind\n1:K\xf6ln:a\n-200,0:K\xf6ln:a\n3:none:b\n-200:Ulm:b\n2:Ulm:a\n",
      {.label = "kind",
       .test_share = 0,
       .read = {.encoding = "windows-1252", .separator = ':', .missing = {"-200", "none"}}}};
  loaded.data.preparation = Preparation{loaded.data.preparation.to_json()};
  CHECK(values(loaded.examples("x:town\n-200:K\xf6ln\n-200,00:none\n-2e2:Ulm\n2:Ulm\n")) ==
        Values{1, 0, 0, 0, 0, 0, 0, 1, 0, 0, 1, 0});
  CHECK(values(loaded.examples("x,town\n-200.0,Köln\n")) == Values{1, 0, 0});

  Loaded close{"x,kind\n9.999,a\n9999,a\n10.001,b\n",
               {.label = "kind", .test_share = 0, .read = {.missing = {"9999"}}}};
  CHECK(distance(close.data.split.train.inputs(), tensor({-1.F, 0.F, 1.F}, {3, 1})) < 1e-6);
}

TEST_CASE("a row's inputs do not depend on the rows beside it") {
  const std::vector<std::string> cells{"1.250", "1,250", "2.5", "2,5", "7", "1.250,5"};
  const std::vector<std::string> days{"01/02/24", "13/02/24", "02/13/24", "2024-02-01", "05/06/75"};
  for (const std::string rows : {"0,5\t14/01/24\ta\n2.000\t01/03/24\tb\n7\t02/03/24\ta\n",
                                 "0.5\t01/14/24\ta\n2,000\t03/01/24\tb\n7\t03/02/24\ta\n"}) {
    Loaded loaded{"x\tday\tkind\n" + rows, {.label = "kind", .test_share = 0}};
    Dice dice{5};
    const auto any_row = [&] {
      return cells[dice.between(0, 5)] + '\t' + days[dice.between(0, 4)] + '\n';
    };
    int answered = 0;
    for (int trial = 0; trial < 60; ++trial) {
      const std::string first = "x\tday\n" + any_row();
      const std::string both = first + any_row();
      CAPTURE(rows, both);
      try {
        const Tensor beside = slice(loaded.examples(both), 0, 0, 1);
        ++answered;
        CHECK(distance(beside, loaded.examples(first)) == 0);
      } catch (const Error& error) {
        CHECK(holds(error.what(), "could have"));
      }
    }
    CHECK(answered > 20);
  }

  Loaded mixed{"a;b;kind\n1,5;1.5;a\n1,0;1.0;b\n2;2;a\n", {.label = "kind", .test_share = 0}};
  const Values inputs = values(mixed.examples("a;b\n1,250;1.250\n"));
  CHECK(inputs == Values(2, inputs[0]));
  CHECK(inputs[0] == Approx(-0.25 / std::sqrt(1.0 / 6)));
  CHECK_REFUSED(mixed.examples("a;b\n1.250;1\n2.5;1\n"), "row 2", "--decimal");
}

TEST_CASE("a later table's last row is answered if it can be read") {
  Loaded loaded{"brand,x,kind\nNorth,1,a\nNorth,2,b\nSouth,3,a\nSouth,9,b\n",
                {.label = "kind", .test_share = 0}};
  const auto answers = [&](const std::string& last) {
    return loaded.examples("brand,x\nNorth,1\nNorth,1\nNorth,1\nNorth,1\nNorth,1\n" + last)
        .shape()[0];
  };
  for (const char* row : {"Total,3", "South,5", "Mean,1", "New Brand,", "\nSouth,"})
    CHECK(answers(row) == 6);
  for (const char* footer : {"Source: the shop", "\nAll rights reserved,", ",in euros"})
    CHECK(answers(footer) == 5);
}

TEST_CASE("common spellings stay apart, and a rare one joins its twin") {
  const std::string text = table_of("gene,kind", 90, [](int i) {
    return std::string{i < 60   ? "AA"
                       : i < 87 ? "Aa"
                       : i < 89 ? "aa"
                                : "aA"} +
           (i < 2    ? ",YES"
            : i < 60 ? ",yes"
            : i < 75 ? ",no"
                     : ",No");
  });
  Loaded loaded{text, {.label = "kind", .test_share = 0}};
  CHECK(values(sum(loaded.data.split.train.inputs(), {0})) == Values{61, 27, 2});
  CHECK(loaded.data.preparation.classes() == std::vector<std::string>{"No", "no", "yes"});
  CHECK(holds(loaded.notes, "'YES' is taken as 'yes'"));
  CHECK(values(loaded.examples("gene\naa\nAa\n")) == Values{0, 0, 1, 0, 1, 0});
}

TEST_CASE("in a column that is named as text, NA is a value") {
  const std::string text = "region,kind\nNA,NA\nNA,NA\nEU,b\nEU,b\n,b\n";
  Loaded loaded{text, {.label = "kind", .test_share = 0, .text = {"region", "kind"}}};
  CHECK(loaded.data.preparation.classes() == std::vector<std::string>{"b", "NA"});
  CHECK(values(loaded.examples("region\nNA\n\"\"\n")) == Values{0, 1, 0, 0});
  CHECK(Loaded{text, {.label = "kind", .test_share = 0, .text = {"kind"}}}
            .data.preparation.example() == Shape{1});
}

TEST_CASE("a constant column is left out, and a value far from the others is pointed out") {
  const auto with = [](const std::string& even, const std::string& odd) {
    return table_of("c,x,kind", 8, [&](int i) {
      return (i % 2 == 0 ? even : odd) + ',' + std::to_string(i % 3) + ',' + a_or_b(i);
    });
  };
  for (const auto& [even, odd] : Edits{{"1000", "1000"},
                                       {"0.3", "0.30000000000000004"},
                                       {"0.1", "0.10000001"},
                                       {"0", "5.551115123125783e-17"},
                                       {"0.99999964", "1.0000002"},
                                       {"EUR", "EUR"},
                                       {"2024-01-01", "2024-01-01"}}) {
    CAPTURE(even, odd);
    Loaded loaded{with(even, odd)};
    CHECK(holds(loaded.notes, "'c' is left out: it is constant"));
    CHECK(loaded.examples("x\n1\n").shape() == Shape{1, 1});
  }
  for (const auto& [even, odd] :
       Edits{{"1700000000", "1700000001"}, {"1.6e-19", "3.2e-19"}, {"yes", ""}})
    CHECK(Loaded{with(even, odd)}.data.preparation.example() == Shape{2});

  Loaded kept{with("5", "5"), {.label = "kind", .keep = {"c"}}};
  CHECK(values(kept.examples("c,x\n900,3\n")).at(0) == 0);
  CHECK_FALSE(holds(kept.notes, "far outside"));
  kept.examples("c,x\n5,1\n5,40\n");
  CHECK(holds(kept.notes,
              "'x' has 1 value far outside those seen in training, such as '40' in row 3"));
}

TEST_CASE("a constant column of an array counts for nothing") {
  const Folder folder;
  write_npy(
      tensor({0.3, 1.0, 0.0, 0.1 + 0.2, 3.0, 1.0, 0.3, 1.0, 0.0, 0.3, 3.0, 1.0}, {4, 3}).value(),
      folder / "a.npy");
  write_npy(tensor({0.4, 30.0}, {1, 2}).value(), folder / "new.npy");
  std::string notes;
  const ReadOptions read{.note = [&](const std::string& note) { notes += note; }};
  const PreparedData data =
      prepare_data(folder / "a.npy", {.label = "-1", .test_share = 0, .read = read});
  CHECK(values(data.preparation.examples(folder / "new.npy", read).inputs()) == Values{0, 28});
  CHECK(holds(notes, "far outside those seen in training: 1, such as 30"));
}

TEST_CASE("columns that are lined up by blanks are read, and cells with spaces are not split") {
  const DataOptions options{.label = "1", .test_share = 0, .read = {.header = false}};
  const auto columns = [&](const std::string& row_a, const std::string& row_b) {
    const std::string steps =
        Loaded{row_a + row_a + row_b + row_b, options}.data.preparation.to_json();
    return steps.at(steps.find("\"columns\":") + 10) - '0';
  };
  CHECK(columns("18.0   8   307.\t\"ford torino\"\n", "9.0    4   97.5\t\"vw\"\n") == 4);
  CHECK(columns("1 8 \"\" x\n", "2 4 \"a, b\" y\n") == 4);
  CHECK(columns("1\t8\t3\n", "2\t\t4\t5\n") == 3);
  CHECK(columns("1,5  8,5\n", "2,5  4,5\n") == 2);
  CHECK(columns("1\tAnn Lee\t2024-01-01 10:00\n", "2\tBo Li\t2024-01-02 11:00\n") == 3);
  CHECK(columns("1, 8, x\n", "2, 4, y\n") == 3);
  CHECK_REFUSED(Loaded{"x  z  kind\n1  2  a\n3     b\n4  5  b\n"}, "row 3 has 2 of 3 cells");
}

TEST_CASE("years of two digits get the centuries that keep them closest") {
  const auto check = [](const std::vector<std::string>& years, const std::string& later) {
    const auto text = [&](std::size_t cut) {
      return table_of("born,kind", 4,
                      [&](int i) { return "25/03/" + years[i].substr(cut) + ',' + a_or_b(i); });
    };
    Loaded in_full{text(0)};
    Loaded brief{text(2)};
    CHECK(distance(brief.data.split.train.inputs(), in_full.data.split.train.inputs()) == 0);
    CHECK(holds(brief.notes, "years of two digits"));
    brief.data.preparation = Preparation{brief.data.preparation.to_json()};
    CHECK(distance(brief.examples("born\n25/03/" + later.substr(2)),
                   in_full.examples("born\n25/03/" + later)) == 0);
  };
  check({"1945", "1968", "1969", "2003"}, "1950");
  check({"1938", "1950", "1961", "1966"}, "1990");
  check({"2019", "2021", "2024", "2031"}, "2040");
}

TEST_CASE("a timestamp gives the time of day, week and year, where it spans them") {
  const auto loaded = [](const std::string& first, const std::string& last) {
    return Loaded{"t,kind\n" + first + ",a\n" + last + ",b\n" + last + ",b\n",
                  {.label = "kind", .test_share = 0}};
  };
  CHECK(loaded("2024-01-01", "2024-01-03").data.preparation.example() == Shape{1});
  CHECK(loaded("2024-01-01", "2024-02-01").data.preparation.example() == Shape{3});
  Loaded all = loaded("2024-01-01 00:00", "2025-06-03 15:00");
  all.data.preparation = Preparation{all.data.preparation.to_json()};
  // 1970 began on a Thursday.
  const Values inputs = values(all.examples("t\n2026-01-01 06:00\n") / std::numbers::sqrt2);
  CHECK(distance(slice(tensor(inputs), 0, 1, 7), tensor({1.0, 0.0, 0.0, 1.0, 0.0, 1.0})) < 0.02);
}

TEST_CASE("a column that counts the rows is left out, unless it is alone or kept") {
  const auto text = [](const std::string& name, const std::function<int(int)>& value) {
    return table_of(name + ",x,kind", 40, [&](int i) {
      return std::to_string(value(i)) + ',' + std::to_string(i % 3) + (i < 20 ? ",a" : ",b");
    });
  };
  const auto inputs = [](const std::string& table, const DataOptions& options = {.label = "kind"}) {
    return Loaded{table, options}.data.preparation.example()[0];
  };
  const std::string counted = text("No", [](int i) { return i + 1; });
  CHECK(inputs(counted) == 1);
  CHECK(inputs(text("n", [](int i) { return i + i / 20; })) == 1);
  CHECK(inputs(text("customerID", [](int i) { return 9000 - 3 * i; })) == 1);
  CHECK(inputs(text("PAID", [](int i) { return 9000 - 3 * i; })) == 2);
  CHECK(inputs(text("rank", [](int i) { return i * 7 % 40; })) == 2);
  CHECK(inputs(counted, {.label = "kind", .keep = {"no"}}) == 2);
  CHECK(inputs(counted, {.label = "kind", .ignore = {"x"}}) == 1);
}

TEST_CASE("the rows that fit holds out have no say in the scales") {
  const Loaded loaded{
      table_of("x,y", 30,
               [](int i) { return std::to_string(i * i) + ',' + std::to_string(i * 1.5); }),
      {.label = "y", .validation_share = 0.25}};
  const Subset taught = hold_out(loaded.data.split.train, 0.25).first;
  for (const Tensor& x : {taught.inputs(), taught.labels()}) {
    CHECK(mean(x).item() == Approx(0).margin(1e-6));
    CHECK(mean(square(x)).item() == Approx(1));
  }
}

TEST_CASE("test rows that repeat training rows are counted") {
  const auto notes = [](int period) {
    return Loaded{
        table_of("x,kind", 40,
                 [&](int i) { return std::to_string(2 * (i % period)) + ',' + a_or_b(i); })}
        .notes;
  };
  CHECK(holds(notes(4), "repeat a training example, which may flatter the test scores: 8 of 8"));
  CHECK_FALSE(holds(notes(40), "repeat"));
}

TEST_CASE("a stored preparation makes the same examples again, and refuses other labels") {
  const Folder folder;
  const DataOptions options{.label = "kind", .read = {.note = [](const std::string&) {}}};
  const PreparedData first = prepare_data(folder.write("t.csv", edited({})), options);
  const auto again = [&](const Edits& edits) {
    return prepare_data(folder.write("t.csv", edited(edits)), options, first.preparation);
  };
  CHECK(distance(again({{"\\|", "\t"}}).split.train.inputs(), first.split.train.inputs()) == 0);
  CHECK(again({{"2400", "2500"}}).preparation.to_json() == first.preparation.to_json());
  CHECK_REFUSED(again({{"14\\|fern", "14|moss"}}), "'moss'", "other data");
}

TEST_CASE("a separator that fits every row is not given up for blanks") {
  const auto separator = [](const std::string& header, const std::string& a, const std::string& b) {
    const Loaded loaded{table_of(header, 8, [&](int i) { return i % 2 == 0 ? a : b; }),
                        {.label = header.empty() ? "1" : "y", .read = {.header = !header.empty()}}};
    const std::string steps = loaded.data.preparation.to_json();
    return steps.substr(steps.find("\"separator\":") + 12, 3);
  };
  CHECK(separator("\ty\tdebit\tcredit", "0\tin\t\t50", "1\tout\t9\t") == R"("\t)");
  CHECK(separator("\ty\tdebit\tcredit", "0\tin\t\t50", "1\tout\t9") == R"("\t)");
  CHECK(separator("", "in\t\t50", "out\t9\t") == R"("\t)");
  CHECK(separator("", "good  one\t120\t0.5", "bad  one\t90\t0.25") == R"("\t)");
  CHECK(separator("", "0.75,  New  York,  120", "0.5,  San  Jose,  90") == R"(",")");
  CHECK(separator("", "1, Jan  5 2024, 17", "2, Feb  6 2024, 19") == R"(",")");
}

TEST_CASE("what training left open is not settled by a later table's other rows") {
  Loaded points{"x,kind\n1.5,a\n900.5,a\n2000.5,b\n3.5,b\n"};
  Loaded whole{"x;z;kind\n1;1;a\n900;2;a\n2000;3;b\n3;4;b\n"};
  for (const std::string beside : {"2,5", "2.5"}) {
    CHECK_REFUSED(points.examples("x;z\n1.250;a\n" + beside + ";a\n"), "row 2", "--decimal");
    CHECK_REFUSED(whole.examples("x;z\n1.250;1\n7;" + beside), "row 2", "--decimal");
    CHECK(distance(whole.examples("x;z\n7;" + beside), whole.examples("x,z\n7,2.5")) == 0);
  }
  Loaded days{"d,kind\n2024-01-20,a\n2024-03-01,a\n2024-07-04,b\n2024-11-30,b\n"};
  for (const std::string beside : {"25/01/2024", "01/25/2024"})
    CHECK_REFUSED(days.examples("d\n03/11/2024\n" + beside), "row 2", "--dates");
  CHECK(distance(days.examples("d\n03/11/2024\n", {.dates = DateOrder::day_first}),
                 days.examples("d\n2024-11-03\n")) == 0);
  CHECK_REFUSED(whole.examples("x,z\n1,50,7\n2,50,7\n3,50,7\n4,50,7\n"), "row 2 has 3 cells");
}

TEST_CASE("a cell that is written as the training cells were is read so, however small") {
  Loaded loaded{"x,kind\n500.000,a\n1500.000,b\n500.000,a\n1500.000,b\n",
                {.label = "kind", .test_share = 0}};
  CHECK(loaded.examples("x,z\n1.250,1\n").item() == Approx((1.25 - 1000) / 500));
  CHECK(holds(loaded.notes, "far outside"));
}

TEST_CASE("a preparation of 0.1.0 keeps its reading of spaces and of missing numbers") {
  const DataOptions spaced{.label = "kind", .test_share = 0, .read = {.separator = ' '}};
  Loaded loaded{"kind x z\na 1 2\nb 3 6\na 1 2\nb 3 6\n", spaced};
  loaded.store_as_first_release();
  const std::string ragged = "kind x z\na 1\nb 3 6\nb 3 2\n";
  const PreparedData resumed =
      prepare_data(Folder{}.write("t.csv", ragged), loaded.noting(spaced), loaded.data.preparation);
  CHECK(values(resumed.split.train.inputs()) == Values{-1, 0, 1, 1, 1, -1});
  loaded.data.preparation = Preparation{resumed.preparation.to_json()};
  CHECK(values(loaded.examples(ragged)) == Values{-1, 0, 1, 1, 1, -1});

  Loaded learnt{"x,kind\n-200.0,a\n0,b\n-200.0,a\n0,b\n", {.label = "kind", .test_share = 0}};
  learnt.store_as_first_release();
  CHECK(values(learnt.examples("x\n-200.0\n-200\n", {.missing = {"-200"}})) == Values{-1, 0});
}

TEST_CASE(
    "a later table's rows of empty cells are named, and those that only look like comments "
    "answered") {
  Loaded loaded{"c,x,kind\nu,1,a\nu,1,a\nv,3,b\nv,3,b\n", {.label = "kind", .test_share = 0}};
  CHECK(values(loaded.examples("c,x\nNA,\nv,3\n,\n")) == Values{0, 0, 0, 0, 1, 1});
  CHECK(holds(loaded.notes, "rows of empty cells get no answer: 1, from row 4"));
  CHECK(loaded.examples("c,x\nv,3\n,\nSource: the shop\n,\n").shape()[0] == 1);
  CHECK(values(loaded.examples("name,c,x\na,u,1\n# 2,v\n# so, then\nb,u,1\n")) ==
        Values{1, 0, -1, 0, 1, 0, 1, 0, -1});
  CHECK(holds(loaded.notes, "examples get no answer: 1, from row 4"));
}

TEST_CASE("a count of the rows is left out despite gaps and slips, and in an array") {
  using std::to_string;
  for (const auto& number : std::vector<std::function<std::string(int)>>{
           [](int i) { return i == 17 ? "" : to_string(i + 1); },
           [](int i) { return to_string(i == 17 ? 4 : i + 1); },
           [](int i) { return to_string(2 + i * 5 / 4); }}) {
    const Loaded loaded{table_of("nr,x,kind", 60, [&](int i) {
      return number(i) + ',' + to_string(i % 3) + (i < 30 ? ",a" : ",b");
    })};
    CHECK(loaded.data.preparation.example() == Shape{1});
  }
  const Folder folder;
  Values cells;
  for (int i = 0; i < 20; ++i)
    cells.insert(cells.end(), {1.0 * i, 2.0 * (i % 2), i < 10 ? 0.0 : 1.0});
  write_npy(tensor(cells).value().reshape({20, 3}), folder / "a.npy");
  const DataSplit split =
      load_dataset(folder / "a.npy",
                   {.label = "-1", .test_share = 0, .read = {.note = [](const std::string&) {}}});
  CHECK(values(sum(abs(split.train.inputs()), {0})) == Values{0, 20});
}

TEST_CASE("a header is found though most of its columns have no name") {
  const Loaded loaded{table_of(",,,x,spam", 40,
                               [](int i) {
                                 return std::to_string(i) + ",1,2," + std::to_string(i % 7) +
                                        (i % 9 == 5 ? ",spam" : ",ham");
                               }),
                      {.label = "spam", .test_share = 0}};
  CHECK(loaded.data.split.train.size() == 40);
  const Loaded titled{"kind,,\nkind,2020,2021\na,1,2\nb,3,4\nb,5,6\n",
                      {.label = "kind", .test_share = 0}};
  CHECK(titled.data.preparation.example() == Shape{2});
}

TEST_CASE("an ignored column's cells stay out of the messages about a malformed table") {
  const std::string rows =
      table_of("", 50, [](int i) { return "Secret," + std::to_string(i % 3) + ',' + a_or_b(i); });
  const DataOptions options{.label = "kind", .ignore = {"name"}};
  Loaded loaded{"name,x,kind" + rows, options};
  loaded.data.preparation = Preparation{loaded.data.preparation.to_json()};
  const auto hides = Catch::Matchers::Predicate<std::string>([](const std::string& message) {
    return !holds(message, "Secret") &&
           (holds(message, "header may be missing") || holds(message, "row 52"));
  });
  for (const std::string& text : {rows, "name,x,kind" + rows + "Smith, Secret,1\n"}) {
    CHECK_THROWS_WITH(Loaded(text, options), hides);
    CHECK_THROWS_WITH(loaded.examples(text), hides);
  }
}

TEST_CASE("a column is not made constant by joining its spellings, or by filling its gaps") {
  const DataOptions options{.label = "kind", .test_share = 0};
  const Loaded genes{table_of("g,kind", 100, [](int i) { return i < 97 ? "AA,a" : "Aa,b"; }),
                     options};
  CHECK(values(sum(genes.data.split.train.inputs(), {0})) == Values{97, 3});
  Loaded ticks{"tick,kind\n1,a\n,b\n1,a\n,b\n", options};
  ticks.data.preparation = Preparation{ticks.data.preparation.to_json()};
  CHECK(values(ticks.examples("tick,z\n1.0,1\n,1\n0,1\n")) == Values{1, 0, 0});
}

TEST_CASE("a time of day has its cycle, and timestamps may be compact or as in mail") {
  const DataOptions options{.label = "kind", .test_share = 0};
  Loaded times{"t,kind\n0:30,a\n23:30,b\n00:30,a\n11:30 pm,b\n", options};
  times.data.preparation = Preparation{times.data.preparation.to_json()};
  CHECK(distance(times.examples("t\n6:00 PM\n"),
                 tensor({6 / 11.5F, -std::numbers::sqrt2_v<float>, 0.F}, {1, 3})) < 1e-6);
  CHECK_REFUSED(times.examples("t\n2024-01-01\n"), "not a time of day");
  Loaded stamps{
      "t;kind\n20230101T050000;a\nSun, 01 Jan 2023 07:00:00 GMT;b\n20230101T0500Z;a\n2023-01-01 "
      "07:00;b\n",
      options};
  CHECK(stamps.examples("t\n2023-01-01 06:30\n").item() == Approx(0.5));
}

TEST_CASE("a year of two digits may come first, which is asked for and then stored") {
  const std::string text = "d,kind\n24-01-15,a\n23-12-28,a\n22-06-03,b\n24-02-09,b\n";
  CHECK_REFUSED(Loaded{text}, "column 'd'", "--dates ymd");
  Loaded brief{text, {.label = "kind", .read = {.dates = DateOrder::year_first}}};
  Loaded in_full{std::regex_replace(text, std::regex{"\n2"}, "\n202")};
  CHECK(distance(brief.data.split.train.inputs(), in_full.data.split.train.inputs()) == 0);
  brief.data.preparation = Preparation{brief.data.preparation.to_json()};
  CHECK(distance(brief.examples("d\n25-03-04\n33-01-31\n4 Mar 2025\n"),
                 in_full.examples("d\n2025-03-04\n2033-01-31\n2025-03-04\n")) == 0);
  CHECK_REFUSED(brief.examples("d\n03/04/2025\n"), "not a date");
  CHECK(holds(Loaded{"d,kind\n15-01-20,a\n15-07-21,a\n15-01-23,b\n15-07-24,b\n"}.notes,
              "from the end"));
}
