// Stack variables that live on another stack than their function's.

#include "Rewrite.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace keymoat {

CallInst *callRuntime(IRBuilder<> &Builder, const Twine &Name, Type *Result,
                      ArrayRef<Value *> Arguments) {
  const auto Types = to_vector(map_range(Arguments, [](Value *V) { return V->getType(); }));
  Module &M = *Builder.GetInsertBlock()->getModule();
  return Builder.CreateCall(
      M.getOrInsertFunction(Name.str(), FunctionType::get(Result, Types, false)), Arguments);
}

Value *holdsForAny(IRBuilder<> &Builder, StringRef Test, ArrayRef<Value *> Values) {
  Value *Holds = Builder.getInt32(0);
  for (Value *Each : Values)
    Holds = Builder.CreateOr(callRuntime(Builder, Test, Builder.getInt32Ty(), Each), Holds);
  return Builder.CreateIsNotNull(Holds);
}

static Value *sizeOf(IRBuilder<> &Builder, AllocaInst &Local) {
  const uint64_t Each = Local.getDataLayout().getTypeAllocSize(Local.getAllocatedType());
  Value *Count = Builder.CreateZExtOrTrunc(Local.getArraySize(), Builder.getInt64Ty());
  return Builder.CreateMul(Count, Builder.getInt64(Each));
}

void nameBuffer(IRBuilder<> &Builder, Value *Start, Value *Size, StringRef Name) {
  callRuntime(Builder, "__keymoat_name", Builder.getVoidTy(),
              {Start, Size, Builder.CreateGlobalString(Name)});
}

void nameBuffer(Instruction &Site, StringRef Name) {
  if (!Site.getType()->isPointerTy())
    return;
  IRBuilder<> Builder(Site.getNextNode());
  auto *Local = dyn_cast<AllocaInst>(&Site);
  nameBuffer(Builder, &Site, Local ? sizeOf(Builder, *Local) : Builder.getInt64(0), Name);
}

Value *saveStacks(IRBuilder<> &Builder) {
  constexpr unsigned Words = 4; // struct keymoat_stacks
  BasicBlock &Entry = Builder.GetInsertBlock()->getParent()->getEntryBlock();
  Value *Saved = new AllocaInst(ArrayType::get(Builder.getPtrTy(), Words), 0, "", Entry.begin());
  callRuntime(Builder, "__keymoat_save_stacks", Builder.getVoidTy(), Saved);
  return Saved;
}

void restoreStacks(Instruction &Before, Value *Saved) {
  IRBuilder<> Builder(&Before);
  callRuntime(Builder, "__keymoat_restore_stacks", Builder.getVoidTy(), Saved);
}

void moveLocal(IRBuilder<> &Builder, AllocaInst &Local, StringRef Home, int64_t Label) {
  CallInst *Moved = callRuntime(Builder, "__keymoat_" + Home + "_local", Builder.getPtrTy(),
                                {sizeOf(Builder, Local), Builder.getInt64(Local.getAlign().value()),
                                 Builder.getInt32(Label)});
  Moved->addRetAttr(Attribute::NoAlias);
  Moved->addRetAttr(Attribute::getWithAlignment(Local.getContext(), Local.getAlign()));
  Local.replaceAllUsesWith(Moved);
  Local.eraseFromParent();
}

void relocateLocals(Marks &M) {
  if (M.Homes.empty())
    return;
  IRBuilder<> Builder(&M.F.getEntryBlock().front());
  Value *AtEntry = saveStacks(Builder);
  for (const auto &[Local, Home] : M.Homes) {
    Builder.SetInsertPoint(Local);
    moveLocal(Builder, *Local, Home, M.Label);
  }

  // The scope of a variable-length array ends before its function does.
  DenseMap<const Value *, Value *> AtScope;
  for (Instruction &I : instructions(M.F)) {
    auto *Restore = dyn_cast<IntrinsicInst>(&I);
    if (isa<ReturnInst, ResumeInst>(I)) {
      restoreStacks(I, AtEntry);
    } else if (Restore && Restore->getIntrinsicID() == Intrinsic::stackrestore) {
      auto *Save = dyn_cast<IntrinsicInst>(Restore->getArgOperand(0));
      if (!Save)
        continue;
      Builder.SetInsertPoint(Save);
      Value *&Saved = AtScope[Save];
      Saved = Saved ? Saved : saveStacks(Builder);
      restoreStacks(I, Saved);
    }
  }
}

void restoreStacksAfterJumps(Function &F) {
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallInst>(&I); Call && Call->canReturnTwice()) {
      IRBuilder<> Builder(Call);
      restoreStacks(*Call->getNextNode(), saveStacks(Builder));
    }
}

} // namespace keymoat
