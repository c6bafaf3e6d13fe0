// keymoat-prepare INPUT OUTPUT
//
// Makes an object of a file of IR or bitcode that keymoat-cc did not compile.

#include "Envelope.h"
#include "Modules.h"

using namespace llvm;
using namespace keymoat;

static Error enclose(ArrayRef<char *> Arguments) {
  if (Arguments.size() != 2)
    return createStringError("usage: keymoat-prepare INPUT OUTPUT");
  LLVMContext Context;
  auto M = readModule(Arguments[0], Context);
  if (!M)
    return M.takeError();
  if (Error Failure = prepare(**M, /*Level=*/0, /*KeepsDebug=*/true))
    return Failure;
  return writeEnvelope(**M, Arguments[1]);
}

int main(int Count, char **Arguments) {
  return exitStatus(enclose(ArrayRef(Arguments, Count).drop_front()));
}
