#include "Normalize.h"

#include "Modules.h"

#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Transforms/IPO/AlwaysInliner.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Mem2Reg.h"

using namespace llvm;

namespace keymoat {
namespace {

constexpr StringLiteral NormalAttribute = "keymoat-normal";

/// A `byval` parameter lives in the caller's argument area, where it cannot be relocated.
void copyByValueParameters(Function &F) {
  IRBuilder<> Builder(&F.getEntryBlock().front());
  for (Argument &Parameter : F.args()) {
    if (!Parameter.hasByValAttr())
      continue;
    Type *Struct = Parameter.getParamByValType();
    AllocaInst *Copy = Builder.CreateAlloca(Struct);
    Copy->setAlignment(std::max(Copy->getAlign(), Parameter.getParamAlign().valueOrOne()));
    Parameter.replaceAllUsesWith(Copy);
    Builder.CreateMemCpy(Copy, Copy->getAlign(), &Parameter, Parameter.getParamAlign(),
                         F.getDataLayout().getTypeAllocSize(Struct));
  }
}

/// A pointer whose own address is taken is loaded anew for each use. A gate looks only at the
/// pointers that enter it, so each such load would start another.
void reuseLoadedPointers(BasicBlock &Block) {
  SmallDenseMap<const Value *, LoadInst *> Loaded;
  for (Instruction &I : make_early_inc_range(Block)) {
    auto *Load = dyn_cast<LoadInst>(&I);
    if (I.mayWriteToMemory()) {
      Loaded.clear();
    } else if (Load && isa<AllocaInst>(Load->getPointerOperand()) &&
               Load->getType() == PointerType::getUnqual(Block.getContext())) {
      LoadInst *First = Loaded.try_emplace(Load->getPointerOperand(), Load).first->second;
      if (First != Load) {
        Load->replaceAllUsesWith(First);
        Load->eraseFromParent();
      }
    }
  }
}

/// A header marks its wrappers as artificial, as glibc's fortified ones are. What they have left in
/// `F` belongs to the line that called them.
void blameCallersOfWrappers(Function &F) {
  auto IsInWrapper = [](const DILocation *Place) {
    return Place && Place->getInlinedAt() && Place->getScope()->getSubprogram()->isArtificial();
  };
  for (Instruction &I : instructions(F)) {
    while (IsInWrapper(I.getDebugLoc()))
      I.setDebugLoc(I.getDebugLoc().getInlinedAt());
    for (DbgRecord &Record : make_early_inc_range(I.getDbgRecordRange()))
      if (IsInWrapper(Record.getDebugLoc()))
        Record.eraseFromParent();
  }
}

/// Clang knows these functions only as builtins, so not under -fno-builtin or -ffreestanding. Their
/// calls must stay in the caller's frame all the same.
void markWhatReturnsTwice(Module &M) {
  for (const char *Name : {"setjmp", "_setjmp", "sigsetjmp", "__sigsetjmp", "getcontext", "vfork"})
    if (Function *F = M.getFunction(Name); F && F->isDeclaration())
      F->addFnAttr(Attribute::ReturnsTwice);
}

void recordStructNames(Function &F) {
  LLVMContext &Context = F.getContext();
  for (Instruction &I : instructions(F))
    if (auto *Step = dyn_cast<GetElementPtrInst>(&I))
      if (const StringRef Name = structName(*Step->getSourceElementType()); !Name.empty())
        Step->setMetadata(StructMetadata, MDNode::get(Context, MDString::get(Context, Name)));
}

void runPasses(Module &M) {
  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager Components;
  ModuleAnalysisManager Modules;
  PassBuilder Builder;
  Builder.registerModuleAnalyses(Modules);
  Builder.registerCGSCCAnalyses(Components);
  Builder.registerFunctionAnalyses(Functions);
  Builder.registerLoopAnalyses(Loops);
  Builder.crossRegisterProxies(Loops, Functions, Components, Modules);

  ModulePassManager Passes;
  Passes.addPass(AlwaysInlinerPass(/*InsertLifetime=*/false));
  Passes.addPass(createModuleToFunctionPassAdaptor(PromotePass()));
  Passes.run(M, Modules);
}

bool isRaw(const Function &F) { return !F.isDeclaration() && !F.hasFnAttribute(NormalAttribute); }

} // namespace

StringRef structName(const Type &T) {
  const auto *Struct = dyn_cast<StructType>(&T);
  if (!Struct || Struct->isLiteral())
    return "";
  return Struct->getName().split('.').second.split('.').first;
}

void normalize(Module &M) {
  if (none_of(M, isRaw))
    return;
  markWhatReturnsTwice(M);
  runPasses(M);
  for (Function &F : make_filter_range(M, isRaw)) {
    EliminateUnreachableBlocks(F);
    copyByValueParameters(F);
    for_each(F, reuseLoadedPointers);
    blameCallersOfWrappers(F);
    recordStructNames(F);
    F.addFnAttr(NormalAttribute);
  }
}

} // namespace keymoat
