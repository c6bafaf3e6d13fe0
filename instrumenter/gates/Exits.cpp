// What a function does on its ways out: it restores its thread's scopes, or copies its result.

#include "Gates.h"

#include "llvm/Transforms/Utils/EscapeEnumerator.h"

using namespace llvm;

namespace keymoat {

void changeScopes(Function &F, const ScopeChange &Change) {
  IRBuilder<> Builder(&F.getEntryBlock(), F.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  auto Apply = [](IRBuilder<> &At, uint64_t Changed, Value *Added) {
    return callRuntime(At, "__keymoat_change_scopes", At.getInt64Ty(),
                       {At.getInt64(~Changed), Added});
  };
  const uint64_t Restored = Change.Opened | Change.Suspended;
  Value *Before = Apply(Builder, Restored | Change.Ended, Builder.getInt64(Change.Opened));
  EscapeEnumerator Exits(F, "", /*HandleExceptions=*/false);
  while (IRBuilder<> *Exit = Restored ? Exits.Next() : nullptr)
    Apply(*Exit, Restored, Exit->CreateAnd(Before, Restored));
}

void returnCopy(Function &F, int64_t Size) {
  for (BasicBlock &Block : F)
    if (auto *Exit = dyn_cast<ReturnInst>(Block.getTerminator());
        Exit && F.getReturnType()->isPointerTy()) {
      IRBuilder<> Builder(Exit);
      Exit->setOperand(0, callRuntime(Builder, "__keymoat_show", Builder.getPtrTy(),
                                      {Exit->getReturnValue(), Builder.getInt64(Size)}));
    }
}

void exportCopy(Function &F, int64_t PointerAt, int64_t LengthAt) {
  for (BasicBlock &Block : F)
    if (auto *Exit = dyn_cast<ReturnInst>(Block.getTerminator())) {
      IRBuilder<> Builder(Exit);
      Value *Pointer = F.getArg(PointerAt);
      if (Value *Result = Exit->getReturnValue(); Result && Result->getType()->isIntOrPtrTy())
        Pointer = Builder.CreateSelect(Builder.CreateIsNotNull(Result), Pointer,
                                       ConstantPointerNull::get(Builder.getPtrTy()));
      callRuntime(Builder, "__keymoat_export", Builder.getVoidTy(), {Pointer, F.getArg(LengthAt)});
    }
}

} // namespace keymoat
