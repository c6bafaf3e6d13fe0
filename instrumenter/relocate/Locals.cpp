// Stack variables that live on another stack than their function's.

#include "Relocate.h"

#include "runtime/layout.h"

#include "llvm/IR/CycleInfo.h"
#include "llvm/IR/Dominators.h"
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
      Local->moveBefore(Entry, Entry.front().getIterator());
  return Entry.getFirstNonPHIOrDbgOrAlloca();
}

static bool fitOneBlock(const Marks &M) {
  const StringRef First = M.Homes.front().second;
  return First != "protected" && all_of(M.Homes, [&](const auto &Each) {
           return Each.second == First && Each.first->isStaticAlloca() &&
                  Each.first->getAlign() <= 16;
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

/// Takes `Size` bytes of the ordinary stack, and leaves the old top in `OldTop`.
static Value *takeBlock(IRBuilder<> &Builder, uint64_t Size, Value *OldTop) {
  Value *Top = Builder.CreateLoad(Builder.getPtrTy(), stacksField(Builder, STACKS_ORDINARY_TOP));
  Value *Taken = Builder.CreateConstGEP1_64(Builder.getInt8Ty(), Top, -Size);
  setOrdinaryTop(Builder, Taken);
  Builder.CreateStore(Top, OldTop);
  return Taken;
}

/// The same inside a gate. Outside, a new variable.
static Value *takeBlockIfInGate(IRBuilder<> &Builder, uint64_t Size, Value *OldTop) {
  BasicBlock *Head = Builder.GetInsertBlock();
  auto *Home = new AllocaInst(ArrayType::get(Builder.getInt8Ty(), Size), 0, nullptr, Align(16), "",
                              Head->getParent()->getEntryBlock().begin());
  Instruction *Rest = &*Builder.GetInsertPoint();
  Instruction *Inside = SplitBlockAndInsertIfThen(isInGate(Builder), Rest, false);
  Builder.SetInsertPoint(Inside);
  Value *Taken = takeBlock(Builder, Size, OldTop);
  Builder.SetInsertPoint(Rest);
  PHINode *Block = Builder.CreatePHI(Builder.getPtrTy(), 2);
  Block->addIncoming(Home, Head);
  Block->addIncoming(Taken, Inside->getParent());
  return Block;
}

/// The last block that comes before every use of the variables, and runs at most once in a call.
static BasicBlock *beforeAllUses(const Marks &M) {
  BasicBlock *Entry = &M.F.getEntryBlock(), *Found = nullptr;
  const DominatorTree Dominators(M.F);
  for (const AllocaInst *Local : make_first_range(M.Homes))
    for (const Use &Each : Local->uses()) {
      auto *Phi = dyn_cast<PHINode>(Each.getUser());
      BasicBlock *Block =
          Phi ? Phi->getIncomingBlock(Each) : cast<Instruction>(Each.getUser())->getParent();
      if (Dominators.isReachableFromEntry(Block))
        Found = Found ? Dominators.findNearestCommonDominator(Found, Block) : Block;
    }
  if (!Found || M.F.callsFunctionThatReturnsTwice())
    return Entry;
  CycleInfo Cycles;
  Cycles.compute(M.F);
  while (Cycles.getCycle(Found))
    Found = Dominators.getNode(Found)->getIDom()->getBlock();
  return Found;
}

/// Variables that move to the ordinary stack do so together, and only on a path that uses them.
static void moveTogether(Marks &M) {
  SmallVector<uint64_t> Offsets{0};
  for (const AllocaInst *Local : make_first_range(M.Homes))
    Offsets.push_back(alignTo(Offsets.back() + *Local->getAllocationSize(M.F.getDataLayout()), 16));
  IRBuilder<> Builder(&M.F.getEntryBlock(), afterLocals(M.F));
  Value *OldTop = new AllocaInst(Builder.getPtrTy(), 0, "", M.F.getEntryBlock().begin());
  Builder.CreateStore(ConstantPointerNull::get(Builder.getPtrTy()), OldTop);
  if (BasicBlock *First = beforeAllUses(M); !First->isEntryBlock())
    Builder.SetInsertPoint(First->getFirstInsertionPt());
  const auto Take = M.Homes.front().second == "either" ? takeBlockIfInGate : takeBlock;
  Value *Block = Take(Builder, Offsets.back(), OldTop);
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
    Value *Top = Builder.CreateLoad(Builder.getPtrTy(), OldTop);
    Builder.SetInsertPoint(SplitBlockAndInsertIfThen(Builder.CreateIsNotNull(Top), End, false));
    setOrdinaryTop(Builder, Top);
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
