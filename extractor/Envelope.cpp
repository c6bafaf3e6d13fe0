#include "Envelope.h"

#include "Modules.h"
#include "Normalize.h"

#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace keymoat {
namespace {

/// A string before LLVM 21, and a `Triple` since.
using TargetName = std::decay_t<decltype(std::declval<Module>().getTargetTriple())>;
TargetName onlyTarget() { return TargetName("x86_64-pc-linux-gnu"); }

std::unique_ptr<TargetMachine> targetMachine() {
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  std::string Unused;
  return std::unique_ptr<TargetMachine>(
      TargetRegistry::lookupTarget(onlyTarget(), Unused)
          ->createTargetMachine(onlyTarget(), "", "", {}, Reloc::PIC_, {}, CodeGenOptLevel::None));
}

void addStub(const GlobalValue &Real, Function &Reason, Module &Envelope) {
  const auto Linkage =
      Real.isWeakForLinker() ? GlobalValue::WeakAnyLinkage : GlobalValue::ExternalLinkage;
  GlobalValue *Stub = nullptr;
  if (Real.getValueType()->isFunctionTy()) {
    Function *F = Function::Create(Reason.getFunctionType(), Linkage, Real.getName(), Envelope);
    IRBuilder<> Builder(BasicBlock::Create(F->getContext(), "", F));
    Builder.CreateCall(&Reason);
    Builder.CreateRetVoid();
    Stub = F;
  } else {
    Stub = new GlobalVariable(Envelope, Reason.getType(), false, Linkage, &Reason, Real.getName(),
                              nullptr, Real.getThreadLocalMode());
  }
  Stub->setVisibility(Real.getVisibility());
}

/// Gives hand-written IR the target that it leaves out.
void assumeTarget(Module &M) {
  if (M.getTargetTriple().empty())
    M.setTargetTriple(onlyTarget());
  if (M.getDataLayoutStr().empty())
    M.setDataLayout(targetMachine()->createDataLayout());
}

} // namespace

Error prepare(Module &M, unsigned Level, bool KeepsDebug) {
  assumeTarget(M);
  if (Triple(M.getTargetTriple()).getArch() != Triple::x86_64)
    return createStringError(M.getSourceFileName() + ": error: keymoat supports only x86-64");
  normalize(M);
  for (Function &F : M)
    if (!F.isDeclaration() && !F.hasFnAttribute(LevelAttribute))
      F.addFnAttr(LevelAttribute, std::to_string(Level));
  if (!M.getModuleFlag(KeepDebugFlag))
    M.addModuleFlag(Module::Max, KeepDebugFlag, KeepsDebug);
  return Error::success();
}

Error writeEnvelope(const Module &M, StringRef Path) {
  Module Envelope(M.getSourceFileName(), M.getContext());
  assumeTarget(Envelope);
  Function *Reason =
      Function::Create(FunctionType::get(Type::getVoidTy(M.getContext()), false),
                       GlobalValue::ExternalLinkage, "this_object_needs_keymoat_cc", Envelope);
  for (const GlobalValue &G : M.global_values())
    if (!G.hasLocalLinkage() && !G.isDeclarationForLinker() && !G.hasAppendingLinkage())
      addStub(G, *Reason, Envelope);

  SmallString<0> Bitcode, Object;
  raw_svector_ostream BitcodeStream(Bitcode), ObjectStream(Object);
  WriteBitcodeToFile(M, BitcodeStream);
  embedBufferInModule(Envelope, MemoryBufferRef(Bitcode, "bitcode"), ".llvm.lto");

  const std::unique_ptr<TargetMachine> Machine = targetMachine();
  legacy::PassManager Passes;
  Machine->addPassesToEmitFile(Passes, ObjectStream, nullptr, CodeGenFileType::ObjectFile);
  Passes.run(Envelope);
  return writeFile(Path, [&](raw_ostream &Out) { Out << Object; });
}

} // namespace keymoat
