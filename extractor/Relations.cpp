#include "Relations.h"

#include "Modules.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/ConvertUTF.h"

#include <charconv>

using namespace llvm;

namespace keymoat {

void RelationWriter::append(std::string &Text, int64_t Number) {
  std::array<char, 24> Digits{};
  char *End = std::to_chars(Digits.begin(), Digits.end(), Number).ptr;
  *End++ = '\t';
  Text.append(Digits.data(), End - Digits.data());
}

void RelationWriter::append(std::string &Text, StringRef Symbol) {
  const StringRef Plain = Symbol.take_while([](char C) { return isPrint(C) && C != '\\'; });
  Text += Plain;
  Symbol = Symbol.drop_front(Plain.size());
  while (!Symbol.empty()) {
    const uint8_t First = Symbol.front();
    const bool IsText = First >= ' ' && First != 0x7f &&
                        isLegalUTF8Sequence(Symbol.bytes_begin(), Symbol.bytes_end());
    const unsigned Length = IsText ? getNumBytesForUTF8(First) : 1;
    if (First == '\\')
      Text += "\\\\";
    else if (IsText)
      Text += Symbol.take_front(Length);
    else
      Text += "\\x" + utohexstr(First, /*LowerCase=*/true, /*Width=*/2);
    Symbol = Symbol.drop_front(Length);
  }
  Text += '\t';
}

Error RelationWriter::save(StringRef Directory, ArrayRef<const char *> Relations,
                           StringRef Suffix) {
  for (const char *Relation : Relations)
    if (Error Failure = writeFile((Directory + "/" + Relation + Suffix).str(),
                                  [&](raw_ostream &Out) { Out << Files[Relation]; }))
      return Failure;
  return Error::success();
}

Expected<StringRef> RelationReader::open(StringRef Relation) {
  const std::string Path = (Directory + "/" + Relation + ".csv").str();
  auto Buffer = MemoryBuffer::getFile(Path);
  if (!Buffer)
    return createStringError(Path + ": error: " + Buffer.getError().message());
  return Buffers.emplace_back(std::move(*Buffer))->getBuffer();
}

bool RelationReader::take(StringRef &Line, StringRef &Symbol) {
  std::tie(Symbol, Line) = Line.split('\t');
  return true;
}

bool RelationReader::take(StringRef &Line, int64_t &Number) {
  StringRef Digits;
  return take(Line, Digits) && !Digits.getAsInteger(10, Number);
}

} // namespace keymoat
