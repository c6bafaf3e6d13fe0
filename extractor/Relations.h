// Reads and writes the relations of Schema.h, which is generated from facts-schema/.
#pragma once

#include "Schema.h"

#include "llvm/ADT/STLExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

#include <string>
#include <vector>

namespace keymoat {

/// A size or an end that has no bound.
constexpr int64_t NoBound = 1'000'000'000;

/// Collects rows in memory, so that a failure leaves no partial file.
class RelationWriter {
public:
  template <typename Row> void add(Row R) { appendFields(Files[Row::Relation], R.fields()); }

  /// Adds them as one line.
  template <typename Tuple> static void appendFields(std::string &Text, const Tuple &Fields) {
    std::apply([&](const auto &...Field) { (append(Text, Field), ...); }, Fields);
    Text.back() = '\n';
  }

  /// Writes one file for each of `Relations`, empty ones too.
  llvm::Error save(llvm::StringRef Directory, llvm::ArrayRef<const char *> Relations,
                   llvm::StringRef Suffix);

private:
  static void append(std::string &Text, int64_t Number);
  static void append(std::string &Text, llvm::StringRef Symbol);
  template <typename Of> static void append(std::string &Text, Branch<Of> Value) {
    append(Text, Of::Names[Value.Kind]);
    append(Text, Value.Position);
  }

  llvm::StringMap<std::string> Files;
};

/// Reads the engine's results. Text in the rows lives as long as the reader.
class RelationReader {
public:
  explicit RelationReader(llvm::StringRef Directory) : Directory(Directory) {}

  template <typename Row> llvm::Expected<std::vector<Row>> read() {
    auto Text = open(Row::Relation);
    if (!Text)
      return Text.takeError();
    std::vector<Row> Rows;
    while (!Text->empty()) {
      llvm::StringRef Line;
      std::tie(Line, *Text) = Text->split('\n');
      auto Take = [&](auto &...Field) { return (take(Line, Field) && ...); };
      if (!std::apply(Take, Rows.emplace_back().fields()))
        return llvm::createStringError(Directory + "/" + Row::Relation + ".csv:" +
                                       llvm::Twine(Rows.size()) + ": error: malformed row");
    }
    return Rows;
  }

private:
  llvm::Expected<llvm::StringRef> open(llvm::StringRef Relation);
  static bool take(llvm::StringRef &Line, int64_t &Number);
  static bool take(llvm::StringRef &Line, llvm::StringRef &Symbol);
  /// As in `$Name` and `$Name(2)`.
  template <typename Of> static bool take(llvm::StringRef &Line, Branch<Of> &Value) {
    llvm::StringRef Term;
    if (!take(Line, Term) || !Term.consume_front("$"))
      return false;
    auto [Name, Position] = Term.split('(');
    const auto *Found = llvm::find(Of::Names, Name);
    Value.Kind = static_cast<typename Of::Kinds>(Found - std::begin(Of::Names));
    return Found != std::end(Of::Names) &&
           (Position.empty() || !Position.drop_back().getAsInteger(10, Value.Position));
  }

  std::string Directory;
  std::vector<std::unique_ptr<llvm::MemoryBuffer>> Buffers;
};

} // namespace keymoat
