#include "serve/replies.h"

#include <rapidjson/writer.h>

#include <cmath>

#include "base/ci_marks.h"
#include "base/findings.h"
#include "base/parallel.h"
#include "base/unicode.h"
#include "table/rows.h"

namespace xplainer::serve {
namespace {

std::string_view KindOfColumn(const Column& column) {
  switch (column.unit) {
    case Unit::kPicoseconds:
      return "ps";
    case Unit::kMicroseconds:
      return "us";
    case Unit::kSeconds:
      return "seconds";
    case Unit::kBytes:
      return "bytes";
    case Unit::kFraction:
      return "fraction";
    case Unit::kChange:
      return "change";
    case Unit::kBytesPerSecond:
      return "B/s";
    case Unit::kFlops:
      return "FLOP";
    case Unit::kFlopsPerSecond:
      return "FLOP/s";
    case Unit::kNone:
      break;
  }
  if (column.type == Type::kInteger) return "integer";
  if (column.type == Type::kReal) return "real";
  return column.type == Type::kBoolean ? "boolean" : "text";
}

// Where RapidJSON writes.
struct TextStream {
  using Ch = char;

  void Put(char c) { text->push_back(c); }
  void Flush() {}

  std::string* text;
};

Json ColumnJson(const Column& column) {
  return Json::Object({{"name", column.name},
                       {"title", HumanName(column)},
                       {"kind", KindOfColumn(column)},
                       {"detail", column.detail}});
}

Json TableJson(const Table& table) {
  return Json::Object({{"name", table.name()},
                       {"columns", Json::List(table.columns(), ColumnJson)},
                       {"rows", Json::Rows(table)}});
}

}  // namespace

// Replaces the text of a Json.
class Json::Writer : TextStream, public rapidjson::Writer<TextStream> {
 public:
  explicit Writer(Json& json) : TextStream{&json.text_}, json_(json) {
    json.text_.clear();
    Reset(*this);
  }

  void Text(std::string_view bytes) {
    // Most text has nothing to escape, and RapidJSON would still copy it a byte at a time.
    const auto plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
    if (std::ranges::all_of(bytes, plain)) {
      RawValue("\"", 1, rapidjson::kStringType);
      text->append(bytes).push_back('"');
      return;
    }
    const std::string valid = ValidUtf8(bytes);
    String(valid.data(), static_cast<rapidjson::SizeType>(valid.size()));
  }

  void Value(const Json& value) {
    // RapidJSON would copy it a byte at a time.
    RawValue("", 0, rapidjson::kObjectType);
    for (const auto& piece : value.pieces_) Share(piece);
    text->append(value.text_);
  }

  void Real(double value) { std::isfinite(value) ? Double(value) : Null(); }

  void Value(const Cell& cell, Type type) {
    constexpr std::int64_t kExact = std::int64_t{1} << 53;
    if (cell.null()) {
      Null();
    } else if (type == Type::kBoolean) {
      Bool(cell.boolean());
    } else if (type == Type::kReal) {
      Real(cell.real());
    } else if (type != Type::kInteger) {
      Text(cell.text());
    } else if (cell.integer() > -kExact && cell.integer() < kExact) {
      Int64(cell.integer());
    } else {
      Value(Digits(cell.integer()));
    }
  }

  void Rows(const Table& table, std::size_t first, std::size_t end) {
    StartArray();
    for (std::size_t row = first; row < end; ++row) {
      StartArray();
      for (std::size_t i = 0; i < table.columns().size(); ++i)
        Value(table.at(row, i), table.columns()[i].type);
      EndArray();
    }
    EndArray();
  }

  // Those of a list that is not empty, and is in one piece.
  void Items(const Json& list) {
    RawValue("", 0, rapidjson::kArrayType);
    Share(std::make_shared<const std::string>(list.text_, 1, list.text_.size() - 2));
  }

 private:
  void Share(std::shared_ptr<const std::string> piece) {
    if (!text->empty())
      json_.pieces_.push_back(std::make_shared<const std::string>(std::exchange(*text, {})));
    json_.pieces_.push_back(std::move(piece));
  }

  Json& json_;
};

Json::Json() { Writer(*this).Null(); }
Json::Json(std::string_view text) { Writer(*this).Text(text); }
Json::Json(bool value) { Writer(*this).Bool(value); }
Json::Json(double value) { Writer(*this).Real(value); }
Json::Json(std::int64_t value) { Writer(*this).Int64(value); }

Json Json::Digits(std::int64_t value) { return std::to_string(value); }

Json Json::Object(const std::vector<Member>& members) {
  Json object;
  Writer writer(object);
  writer.StartObject();
  for (const auto& [name, value] : members) {
    writer.Text(name);
    writer.Value(value);
  }
  writer.EndObject();
  return object;
}

Json Json::Numbers(const std::vector<std::int64_t>& numbers) {
  Json list;
  Writer writer(list);
  writer.StartArray();
  for (const std::int64_t number : numbers) writer.Int64(number);
  writer.EndArray();
  return list;
}

Json Json::List(const std::vector<Json>& values) {
  Json list;
  Writer writer(list);
  writer.StartArray();
  for (const Json& value : values) writer.Value(value);
  writer.EndArray();
  return list;
}

Json Json::Rows(const Table& table) {
  Json rows;
  Writer writer(rows);
  writer.StartArray();
  std::vector<Json> blocks(FoldSlots());
  const auto add = [&](const Table& batch) {
    constexpr std::size_t kRowsInBlock = 1024;
    ParallelFold((batch.rows() + kRowsInBlock - 1) / kRowsInBlock,
                 [&](std::size_t i, std::size_t slot) {
                   Writer(blocks[slot])
                       .Rows(batch, i * kRowsInBlock,
                             std::min(batch.rows(), (i + 1) * kRowsInBlock));
                 },
                 [&](std::size_t, std::size_t slot) { writer.Items(blocks[slot]); });
  };
  if (table.streamed()) {
    for (const auto read = table.Read(); const std::optional<Table> batch = read();) add(*batch);
  } else {
    add(table);
  }
  writer.EndArray();
  return rows;
}

std::size_t Json::size() const {
  std::size_t bytes = text_.size();
  for (const auto& piece : pieces_) bytes += piece->size();
  return bytes;
}

std::string Json::text() const {
  std::string whole;
  whole.reserve(size());
  for (const auto& piece : pieces_) whole += *piece;
  whole += text_;
  return whole;
}

void Json::WriteInScript(const std::function<void(std::string_view)>& write) const {
  const auto add = [&](std::string_view left) {
    std::string text;
    for (std::size_t at = left.find('<'); at != std::string_view::npos; at = left.find('<')) {
      text.append(left.substr(0, at)).append("\\u003c");
      left.remove_prefix(at + 1);
    }
    DisarmCiMarks(text.append(left), kHashInJson);
    write(text);
  };
  for (const auto& piece : pieces_) add(*piece);
  add(text_);
}

Json FindingsJson(const std::vector<Finding>& findings) {
  return Json::List(findings, [](const Finding& finding) {
    return Json::Object({{"code", finding.code},
                         {"severity", SeverityName(finding.severity)},
                         {"message", finding.message}});
  });
}

Json ReportJson(const Report& report) {
  return Json::Object({{"tables", Json::List(report.tables, TableJson)},
                       {"findings", FindingsJson(report.findings)}});
}

Json ErrorJson(std::string_view message) { return Json::Object({{"error", message}}); }

HttpReply Failure(int status, std::string_view message) {
  return {status, ErrorJson(message).text()};
}

}  // namespace xplainer::serve
