// keymoat-extract FACTS_DIR (NAME KIND BITCODE)...
//
// Writes the facts of a set of linked units. KIND is "executable" or "library".

#include "Facts.h"
#include "Modules.h"
#include "Normalize.h"

using namespace llvm;
using namespace keymoat;

static Error extract(ArrayRef<char *> Arguments) {
  if (Arguments.size() < 4 || Arguments.size() % 3 != 1)
    return createStringError("usage: keymoat-extract FACTS_DIR (NAME KIND BITCODE)...");
  skipVerification();
  // Never freed: taking the modules apart would cost a fifth of the run.
  static auto &Context = *new LLVMContext;
  static auto &Units = *new std::vector<std::unique_ptr<Module>>;
  Facts Out;
  for (size_t At = 1; At < Arguments.size(); At += 3) {
    if (Error Failure = readModule(Arguments[At + 2], Context).moveInto(Units.emplace_back()))
      return Failure;
    normalize(*Units.back());
    Out.Ids.add(*Units.back());
    Out.add(schema::Unit{static_cast<Id>(Units.size()), Arguments[At], Arguments[At + 1]});
  }
  for (const auto &[Index, M] : enumerate(Units)) {
    const Id Unit = static_cast<Id>(Index) + 1;
    describeGlobals(*M, Unit, Out);
    for (Function &F : *M)
      if (Error Failure = describeBody(F, Unit, Out))
        return Failure;
    describeSource(*M, Out);
    describeMembers(*M, Out);
  }
  if (Error Failure = Out.save(Arguments[0], schema::ProgramRelations, ".facts"))
    return Failure;
  return Out.save(Arguments[0], schema::SourceRelations, ".facts");
}

int main(int Count, char **Arguments) {
  return exitStatus(extract(ArrayRef(Arguments, Count).drop_front()));
}
