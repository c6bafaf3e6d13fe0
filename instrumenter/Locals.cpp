// Stack variables that live on another stack than their function's.

#include "Rewrite.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/EscapeEnumerator.h"

using namespace llvm;

namespace keymoat {

/// Those that abi.h marks with KEYMOAT_QUESTION.
static bool isQuestion(StringRef Name) {
  return Name.consume_front("__keymoat_") &&
         is_contained({"is_protected", "is_outside", "allocated", "shadow", "widen"}, Name);
}

CallInst *callRuntime(IRBuilder<> &Builder, const Twine &Name, Type *Result,
                      ArrayRef<Value *> Arguments) {
  const auto Types = to_vector(map_range(Arguments, [](Value *V) { return V->getType(); }));
  Module &M = *Builder.GetInsertBlock()->getModule();
  CallInst *Call = Builder.CreateCall(
      M.getOrInsertFunction(Name.str(), FunctionType::get(Result, Types, false)), Arguments);
  if (Function *Callee = Call->getCalledFunction(); Callee && isQuestion(Callee->getName())) {
    Call->setCallingConv(CallingConv::PreserveMost);
    Callee->setCallingConv(CallingConv::PreserveMost);
    Callee->setDoesNotAccessMemory();
    for (const auto Trait : {Attribute::NoUnwind, Attribute::WillReturn})
      Callee->addFnAttr(Trait);
  }
  return Call;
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

void moveLocal(IRBuilder<> &Builder, AllocaInst &Local, StringRef Home, Label Domains) {
  const bool MayStay = Home == "either";
  if (MayStay && &*Builder.GetInsertPoint() == &Local)
    Builder.SetInsertPoint(Local.getNextNode());
  SmallVector<Value *> Arguments{sizeOf(Builder, Local),
                                 Builder.getInt64(Local.getAlign().value())};
  if (Home != "ordinary")
    Arguments.push_back(MayStay ? &Local : labelOf(Builder, Domains));
  CallInst *Moved =
      callRuntime(Builder, "__keymoat_" + Home + "_local", Builder.getPtrTy(), Arguments);
  Moved->addRetAttr(Attribute::getWithAlignment(Local.getContext(), Local.getAlign()));
  Local.replaceUsesWithIf(Moved, [&](Use &Each) { return Each.getUser() != Moved; });
  if (MayStay)
    return;
  Moved->addRetAttr(Attribute::NoAlias);
  Local.replaceAllUsesWith(Moved); // For the debug information.
  Local.eraseFromParent();
}

static bool fitOneBlock(const Marks &M) {
  return all_of(M.Homes, [](const auto &Each) {
    return Each.second == "either" && Each.first->isStaticAlloca() && Each.first->getAlign() <= 16;
  });
}

/// Variables that move only inside a gate do so together, which costs closed callers one call.
static void moveTogether(Marks &M) {
  IRBuilder<> Builder(&M.F.getEntryBlock(), M.F.getEntryBlock().begin());
  SmallVector<uint64_t> Offsets{0};
  for (const AllocaInst *Local : make_first_range(M.Homes))
    Offsets.push_back(alignTo(Offsets.back() + *Local->getAllocationSize(M.F.getDataLayout()), 16));
  AllocaInst *Home = Builder.CreateAlloca(ArrayType::get(Builder.getInt8Ty(), Offsets.back()));
  Home->setAlignment(Align(16));
  Value *Block = callRuntime(Builder, "__keymoat_either_local", Builder.getPtrTy(),
                             {Builder.getInt64(Offsets.back()), Builder.getInt64(16), Home});
  for (const auto &[Local, Offset] : zip(make_first_range(M.Homes), Offsets))
    Local->replaceAllUsesWith(Builder.CreateConstGEP1_64(Builder.getInt8Ty(), Block, Offset));
  for (AllocaInst *Local : make_first_range(M.Homes))
    Local->eraseFromParent();

  EscapeEnumerator Exits(M.F, "", /*HandleExceptions=*/false);
  SmallVector<Instruction *> Ends;
  while (IRBuilder<> *Exit = Exits.Next())
    Ends.push_back(&*Exit->GetInsertPoint());
  for (Instruction *End : Ends) {
    Builder.SetInsertPoint(End);
    Builder.SetInsertPoint(
        SplitBlockAndInsertIfThen(Builder.CreateICmpNE(Block, Home), End, false));
    callRuntime(Builder, "__keymoat_end_local", Builder.getVoidTy(),
                Builder.CreateConstGEP1_64(Builder.getInt8Ty(), Block, Offsets.back()));
  }
}

void relocateLocals(Marks &M) {
  if (M.Homes.empty())
    return;
  if (fitOneBlock(M))
    return moveTogether(M);
  IRBuilder<> Builder(&M.F.getEntryBlock().front());
  Value *AtEntry = saveStacks(Builder);
  for (const auto &[Local, Home] : M.Homes) {
    Builder.SetInsertPoint(Local);
    moveLocal(Builder, *Local, Home, M.Labels.lookup(Local));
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
