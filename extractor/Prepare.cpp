// keymoat-prepare INPUT OUTPUT LEVEL DEBUG object|bitcode
//
// Normalises one freshly compiled object, and records what linking would lose: struct names, the
// user's -O level (0 to 3), and whether the user asked for debug information (0 or 1).

#include "Envelope.h"
#include "Modules.h"
#include "Normalize.h"

#include "llvm/TargetParser/Triple.h"

using namespace llvm;
using namespace keymoat;

static Error prepare(ArrayRef<char *> Arguments) {
  if (Arguments.size() != 5)
    return createStringError("usage: keymoat-prepare INPUT OUTPUT LEVEL DEBUG object|bitcode");
  LLVMContext Context;
  auto M = readModule(Arguments[0], Context);
  if (!M)
    return M.takeError();
  assumeTarget(**M);
  if (Triple((*M)->getTargetTriple()).getArch() != Triple::x86_64)
    return createStringError((*M)->getSourceFileName() + ": error: keymoat supports only x86-64");
  normalize(**M);
  for (Function &F : **M)
    if (!F.isDeclaration() && !F.hasFnAttribute(LevelAttribute))
      F.addFnAttr(LevelAttribute, Arguments[2]);
  if (!(*M)->getModuleFlag(KeepDebugFlag))
    (*M)->addModuleFlag(Module::Max, KeepDebugFlag, StringRef(Arguments[3]) == "1");
  return (StringRef(Arguments[4]) == "object" ? writeEnvelope : writeModule)(**M, Arguments[1]);
}

int main(int Count, char **Arguments) {
  return exitStatus(prepare(ArrayRef(Arguments, Count).drop_front()));
}
