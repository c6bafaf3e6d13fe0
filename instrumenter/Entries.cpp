// Roots that may be called on the wrong side, and then call themselves again through a gate.

#include "Rewrite.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;

namespace keymoat {

/// `if (Test()) return Gate(F(arguments));`
static Error reenter(Function &F, StringRef Gate, int64_t Label,
                     function_ref<Value *(IRBuilder<> &)> Test) {
  BasicBlock &Entry = F.getEntryBlock();
  for (Instruction &I : make_early_inc_range(Entry))
    if (auto *Local = dyn_cast<AllocaInst>(&I); Local && Local->isStaticAlloca())
      Local->moveBefore(&Entry.front());
  IRBuilder<> Builder(&Entry, Entry.getFirstNonPHIOrDbgOrAlloca());
  if (DISubprogram *Source = F.getSubprogram())
    Builder.SetCurrentDebugLocation(DILocation::get(F.getContext(), Source->getLine(), 0, Source));
  Value *Holds = Test(Builder);
  Instruction *End = SplitBlockAndInsertIfThen(Builder.CreateIsNotNull(Holds),
                                               Builder.GetInsertPoint(), /*Unreachable=*/true);

  BasicBlock *Region = End->getParent();
  End->setDebugLoc(Builder.getCurrentDebugLocation());
  Builder.SetInsertPoint(End);
  CallInst *Again = Builder.CreateCall(&F, SmallVector<Value *>(make_pointer_range(F.args())));
  Again->setAttributes(F.getAttributes().removeFnAttributes(F.getContext()));
  Again->setCallingConv(F.getCallingConv());
  Again->setIsNoInline();
  Region->splitBasicBlock(End);
  ReplaceInstWithInst(
      End, ReturnInst::Create(F.getContext(), F.getReturnType()->isVoidTy() ? nullptr : Again));
  return outline(Region, Gate, Label).takeError();
}

Error guardEntry(Function &F, const std::set<int64_t> &Positions, int64_t Label) {
  return reenter(F, "stay_open", Label, [&](IRBuilder<> &Builder) {
    Value *Holds = Builder.getInt32(0);
    for (const int64_t At : Positions)
      Holds = Builder.CreateOr(
          callRuntime(Builder, "__keymoat_needs_key", Builder.getInt32Ty(), F.getArg(At)), Holds);
    return Holds;
  });
}

Error closeOnEntry(Function &F, int64_t Label) {
  return reenter(F, "leave", Label, [](IRBuilder<> &Builder) {
    return callRuntime(Builder, "__keymoat_can_leave", Builder.getInt32Ty(), {});
  });
}

} // namespace keymoat
