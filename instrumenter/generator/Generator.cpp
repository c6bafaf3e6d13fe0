// lld has no hook for a pass over machine code. So this runs LLVM's back end itself, and writes
// assembly, in which the codec's macros stand for the accesses to frames.

#include "Generator.h"
#include "Modules.h"

#include "llvm/CodeGen/MachineModuleInfo.h"
#include "llvm/CodeGen/Passes.h"
#include "llvm/CodeGen/TargetPassConfig.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Target/TargetMachine.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace keymoat {
namespace {

#if LLVM_VERSION_MAJOR < 20
using Machine = LLVMTargetMachine;
#else
using Machine = TargetMachine;
#endif

void constrain(Function &F) {
  F.removeFnAttr(
      Attribute::OptimizeNone);          // The quick instruction selector does not mark its slots.
  F.removeFnAttr("zero-call-used-regs"); // That would include the codec's.
  F.addFnAttr(Attribute::NoRedZone);     // A macro may make a call.
  F.addFnAttr("target-features",
              (F.getFnAttribute("target-features").getValueAsString() + ",+avx,-vzeroupper").str());
}

std::unique_ptr<Machine> machineFor(const Module &M) {
  for (const StringRef Name : {"disable-spill-fusing", "no-x86-call-frame-opt"})
    cl::getRegisteredOptions().lookup(Name)->addOccurrence(0, Name, "true");
  TargetOptions Options;
  Options.FunctionSections = Options.DataSections = Options.UseInitArray = true;
  Options.DisableIntegratedAS = true; // The macros are left for lld to expand.
  Options.BinutilsVersion = {INT_MAX, INT_MAX};
  std::string Unused;
  const Target *X86 = TargetRegistry::lookupTarget(M.getTargetTriple(), Unused);
  return std::unique_ptr<Machine>(static_cast<Machine *>(
      X86->createTargetMachine(M.getTargetTriple(), "x86-64", "", Options, Reloc::PIC_)));
}

Expected<std::string> compile(Module &M, bool Encrypts) {
  const std::unique_ptr<Machine> X86 = machineFor(M);
  SmallString<0> Text;
  std::string Problems;
  {
    raw_svector_ostream Out(Text);
    legacy::PassManager Passes;
    auto *Information = new MachineModuleInfoWrapperPass(X86.get());
    TargetPassConfig *Pipeline = X86->createPassConfig(Passes);
    Pipeline->setDisableVerify(true);
    Passes.add(Pipeline);
    Passes.add(Information);
    Pipeline->insertPass(&TwoAddressInstructionPassID, reserveRegisters(Encrypts));
    Pipeline->insertPass(&StackSlotColoringID, widenSlots());
    Pipeline->insertPass(&FuncletLayoutID, rewriteFrames(Encrypts, Problems));
    Pipeline->addISelPasses();
    Pipeline->addMachinePasses();
    Pipeline->setInitialized();
    X86->addAsmPrinter(Passes, Out, nullptr, CodeGenFileType::AssemblyFile,
                       Information->getMMI().getContext());
    Passes.add(createFreeMachineFunctionPass());
    Passes.run(M);
  }
  if (!Problems.empty())
    return createStringError(StringRef(Problems).rtrim());
  return std::string(Text);
}

} // namespace

Expected<std::string> generateAssembly(Module &M, StringRef Codec) {
  for (Function *F : to_vector(make_pointer_range(M)))
    if (F->hasFnAttribute(CodedAttribute) && !F->hasFnAttribute(OwnAttribute)) {
      mergeAccesses(*F);
      makeVariants(*F);
    }
  for (Function &F : M) {
    if (!F.hasFnAttribute(CodedAttribute))
      continue;
    if (Error Failure = prepare(F))
      return Failure;
    if (Codec == "encrypt")
      admitReads(F);
    if (Error Failure = rewriteAccesses(F))
      return Failure;
  }
  removeFromUsedLists(M,
                      [](Constant *Each) { return Each->getName().starts_with(PrimitivePrefix); });
  for (Function &F : make_early_inc_range(M)) {
    F.removeDeadConstantUsers();
    if (F.getName().starts_with(PrimitivePrefix) && F.use_empty()) {
      F.eraseFromParent();
    } else if (F.hasFnAttribute(CodedAttribute)) {
      pinParameters(F);
      constrain(F);
    }
  }
  // Without this list none is written, and the instructions keep their lines for an error.
  if (NamedMDNode *Units = M.getNamedMetadata("llvm.dbg.cu"); Units && !wantsDebugInformation(M))
    M.eraseNamedMetadata(Units);
  return compile(M, Codec == "encrypt");
}

} // namespace keymoat
