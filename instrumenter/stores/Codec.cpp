// Adds the codec to a unit: runtime/coded/, as the build has left it beside this program.

#include "Coding.h"
#include "Modules.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"

using namespace llvm;

namespace keymoat {

static void mark(Instruction &I, StringRef Certainty) {
  I.setMetadata(AccessMetadata,
                MDNode::get(I.getContext(), MDString::get(I.getContext(), Certainty)));
}

void markAccesses(Module &M, const Coding &C, const Numbering &Ids) {
  for (Function &F : M)
    for (Instruction &I : instructions(F))
      if (isa<LoadInst, StoreInst>(I)) {
        const auto Planned = C.Accesses.find(Ids[I]);
        mark(I, Planned == C.Accesses.end() ? "unlikely" : Planned->second);
      }
}

Error addCodec(Module &M, StringRef Codec) {
  const std::string Program = sys::fs::getMainExecutable(nullptr, nullptr);
  const std::string Stem = (sys::path::parent_path(Program) + "/" + Codec).str();
  const auto Assembly = MemoryBuffer::getFile(Stem + ".s");
  if (!Assembly)
    return createStringError(Stem + ".s: error: " + Assembly.getError().message());
  std::unique_ptr<Module> Library;
  if (Error Failure = readModule(Stem + ".bc", M.getContext()).moveInto(Library))
    return Failure;

  while (!Library->named_metadata_empty()) // How the unit was compiled must not change.
    Library->eraseNamedMetadata(&*Library->named_metadata_begin());
  Library->setTargetTriple(M.getTargetTriple());
  for (Function &F : *Library)
    if (!F.isDeclaration())
      F.addFnAttr(OwnAttribute);
  if (Linker::linkModules(M, std::move(Library)))
    return createStringError(Stem + ".bc: error: cannot link the codec");
  for (Function &F : M)
    if (F.hasFnAttribute(OwnAttribute))
      F.setLinkage(GlobalValue::InternalLinkage);
  M.setModuleInlineAsm(((*Assembly)->getBuffer() + M.getModuleInlineAsm()).str());
  return Error::success();
}

} // namespace keymoat
