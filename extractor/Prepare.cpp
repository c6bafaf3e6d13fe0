// keymoat-prepare INPUT OUTPUT LEVEL DEBUG
//
// Normalises one freshly compiled object, and records what linking would lose: struct names, the
// user's -O level (0 to 3), and whether the user asked for debug information (0 or 1).

#include "Modules.h"
#include "Normalize.h"

using namespace llvm;
using namespace keymoat;

static Error prepare(ArrayRef<char *> Arguments) {
  if (Arguments.size() != 4)
    return createStringError("usage: keymoat-prepare INPUT OUTPUT LEVEL DEBUG");
  LLVMContext Context;
  auto M = readModule(Arguments[0], Context);
  if (!M)
    return M.takeError();
  normalize(**M);
  for (Function &F : **M)
    if (!F.isDeclaration() && !F.hasFnAttribute(LevelAttribute))
      F.addFnAttr(LevelAttribute, Arguments[2]);
  if (!(*M)->getModuleFlag(KeepDebugFlag))
    (*M)->addModuleFlag(Module::Max, KeepDebugFlag, StringRef(Arguments[3]) == "1");
  return writeModule(**M, Arguments[1]);
}

int main(int Count, char **Arguments) {
  return exitStatus(prepare(ArrayRef(Arguments, Count).drop_front()));
}
