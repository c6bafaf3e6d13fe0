// Calls with cleanups, as -fexceptions makes them. A landing pad cannot be in another function than
// its `invoke`. So the call becomes a plain one while gates are placed, a stand-in keeps the edge
// to the pad, and afterwards whatever has taken the call's place unwinds there.

#include "Gates.h"
#include "Modules.h"

#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace keymoat {
namespace {

Detour makeDetour(CallInst &Call, BasicBlock &Pad, ArrayRef<Value *> Incoming) {
  BasicBlock *Start = Call.getParent()->splitBasicBlock(&Call);
  auto *Onward = cast<BranchInst>(Start->getTerminator());
  const FunctionCallee Nothing = Call.getModule()->getOrInsertFunction(
      Intrinsic::getName(Intrinsic::donothing), Type::getVoidTy(Call.getContext()));
  auto *StandIn = InvokeInst::Create(Nothing, Onward->getSuccessor(0), &Pad, {});
  ReplaceInstWithInst(Onward, StandIn);
  for (const auto &[Phi, V] : zip(Pad.phis(), Incoming))
    Phi.addIncoming(V, Start);
  return {Start, StandIn};
}

} // namespace

std::vector<Detour> detachLandingPads(Replica &R, const Marks &M) {
  if (!M.F.hasPersonalityFn())
    return {};
  DenseMap<Value *, WeakVH *> Handles;
  SmallPtrSet<Value *, 8> Secrets;
  for (auto &[Handle, S] : R.Steps) {
    Handles[Handle] = &Handle;
    if (S->IsSecret)
      Secrets.insert(Handle);
  }
  const DominatorTree Dominators(M.F);
  const LoopInfo Loops(Dominators);
  SmallVector<std::pair<InvokeInst *, bool>> Calls;
  for (BasicBlock &Block : M.F)
    if (auto *Call = dyn_cast<InvokeInst>(Block.getTerminator())) {
      auto IsAround = [&](BasicBlock *Header) {
        return Loops.getLoopFor(Header)->contains(&Block);
      };
      auto IsSecret = [&](PHINode &Phi) { return Secrets.contains(&Phi); };
      Calls.emplace_back(Call, none_of(make_first_range(M.OpenLoopHeaders), IsAround) &&
                                   none_of(Call->getUnwindDest()->phis(), IsSecret));
    }

  std::vector<Detour> Detours;
  for (const auto &[Call, KeepsPad] : Calls) {
    BasicBlock *Pad = Call->getUnwindDest(), *From = Call->getParent();
    SmallVector<Value *> Incoming;
    for (PHINode &Phi : Pad->phis()) {
      Incoming.push_back(Phi.getIncomingValueForBlock(From));
      Phi.removeIncomingValue(From, /*DeletePHIIfEmpty=*/false);
    }
    CallInst *Plain = createCallMatchingInvoke(Call);
    Plain->insertBefore(Call->getIterator());
    if (WeakVH *Handle = Handles.lookup(Call))
      *Handle = Plain;
    Call->replaceAllUsesWith(Plain);
    ReplaceInstWithInst(Call, BranchInst::Create(Call->getNormalDest()));
    if (KeepsPad)
      Detours.push_back(makeDetour(*Plain, *Pad, Incoming));
    else
      errs() << placeOf(*Plain)
             << ": warning: this call is inside a larger gate, so its function's "
             << "cleanups do not run if it unwinds; compile without -fexceptions\n";
  }
  if (Detours.size() < Calls.size())
    EliminateUnreachableBlocks(M.F, nullptr, /*KeepOneInputPHIs=*/true);
  return Detours;
}

void attachLandingPads(ArrayRef<Detour> Detours) {
  for (const Detour &D : Detours) {
    auto *StandIn = cast_or_null<InvokeInst>(D.StandIn);
    if (!StandIn)
      continue;
    BasicBlock *Pad = StandIn->getUnwindDest();
    SmallVector<CallInst *> Calls;
    for (auto Block = df_begin(D.Start); Block != df_end(D.Start);) {
      for (Instruction &I : **Block)
        if (auto *Call = dyn_cast<CallInst>(&I); Call && !isa<IntrinsicInst>(Call))
          Calls.push_back(Call);
      *Block == StandIn->getParent() ? Block.skipChildren() : ++Block;
    }
    for (CallInst *Call : Calls) {
      BasicBlock *From = Call->getParent();
      changeToInvokeAndSplitBasicBlock(Call, Pad);
      for (PHINode &Phi : Pad->phis())
        Phi.addIncoming(Phi.getIncomingValueForBlock(StandIn->getParent()), From);
    }
    changeToCall(StandIn)->eraseFromParent();
  }
}

} // namespace keymoat
