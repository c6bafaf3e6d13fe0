// Stack variables that live on another stack than their function's.

#include "Rewrite.h"

#include "../runtime/layout.h"

#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/EscapeEnumerator.h"

using namespace llvm;

namespace keymoat {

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

BasicBlock::iterator afterLocals(Function &F) {
  BasicBlock &Entry = F.getEntryBlock();
  for (Instruction &I : make_early_inc_range(Entry))
    if (auto *Local = dyn_cast<AllocaInst>(&I); Local && Local->isStaticAlloca())
      Local->moveBefore(&Entry.front());
  return Entry.getFirstNonPHIOrDbgOrAlloca();
}

static bool fitOneBlock(const Marks &M) {
  return all_of(M.Homes, [](const auto &Each) {
    return Each.second == "either" && Each.first->isStaticAlloca() && Each.first->getAlign() <= 16;
  });
}

/// A field of the runtime's `struct stacks`, in those of this thread's latest gate.
static Value *stacksField(IRBuilder<> &Builder, unsigned Offset) {
  auto *Thread = cast<GlobalVariable>(Builder.GetInsertBlock()->getModule()->getOrInsertGlobal(
      "__keymoat_thread", Builder.getPtrTy()));
  Thread->setThreadLocalMode(GlobalValue::InitialExecTLSModel);
  Value *Stacks = Builder.CreateLoad(Builder.getPtrTy(), Builder.CreateThreadLocalAddress(Thread));
  return Builder.CreateConstGEP1_64(Builder.getInt8Ty(), Stacks, Offset);
}

static Value *isInGate(IRBuilder<> &Builder) {
  Type *Word = Builder.getInt64Ty();
  Value *Bottom = Builder.CreateLoad(Word, stacksField(Builder, STACKS_BOTTOM));
  Value *Size = Builder.CreateLoad(Word, stacksField(Builder, STACKS_SIZE));
  Value *Here = Builder.CreatePtrToInt(Builder.CreateStackSave(), Word);
  return Builder.CreateICmpULT(Builder.CreateSub(Here, Bottom), Size);
}

/// A signal handler takes its own variables from below the top.
static void setOrdinaryTop(IRBuilder<> &Builder, Value *Top) {
  Value *Place = stacksField(Builder, STACKS_ORDINARY_TOP);
  Builder.CreateFence(AtomicOrdering::SequentiallyConsistent, SyncScope::SingleThread);
  Builder.CreateStore(Top, Place);
  Builder.CreateFence(AtomicOrdering::SequentiallyConsistent, SyncScope::SingleThread);
}

/// `Home`, or inside a gate a block of its size on the ordinary stack.
static Value *takeBlock(IRBuilder<> &Builder, Value *Home, uint64_t Size) {
  BasicBlock *Head = Builder.GetInsertBlock();
  Instruction *Rest = &*Builder.GetInsertPoint();
  Instruction *Inside = SplitBlockAndInsertIfThen(isInGate(Builder), Rest, false);
  Builder.SetInsertPoint(Inside);
  Value *Top = Builder.CreateLoad(Builder.getPtrTy(), stacksField(Builder, STACKS_ORDINARY_TOP));
  Value *Taken = Builder.CreateConstGEP1_64(Builder.getInt8Ty(), Top, -Size);
  setOrdinaryTop(Builder, Taken);
  Builder.SetInsertPoint(Rest);
  PHINode *Block = Builder.CreatePHI(Builder.getPtrTy(), 2);
  Block->addIncoming(Home, Head);
  Block->addIncoming(Taken, Inside->getParent());
  return Block;
}

/// Variables that move only inside a gate do so together, which costs closed callers one test.
static void moveTogether(Marks &M) {
  IRBuilder<> Builder(&M.F.getEntryBlock(), M.F.getEntryBlock().begin());
  SmallVector<uint64_t> Offsets{0};
  for (const AllocaInst *Local : make_first_range(M.Homes))
    Offsets.push_back(alignTo(Offsets.back() + *Local->getAllocationSize(M.F.getDataLayout()), 16));
  AllocaInst *Home = Builder.CreateAlloca(ArrayType::get(Builder.getInt8Ty(), Offsets.back()));
  Home->setAlignment(Align(16));
  Builder.SetInsertPoint(afterLocals(M.F));
  Value *Block = takeBlock(Builder, Home, Offsets.back());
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
    setOrdinaryTop(Builder, Builder.CreateConstGEP1_64(Builder.getInt8Ty(), Block, Offsets.back()));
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
