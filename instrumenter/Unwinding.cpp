// Calls with cleanups, as -fexceptions makes them. A landing pad cannot be in another function than
// its call, so a call that moves behind a gate loses it.

#include "Modules.h"
#include "Rewrite.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace keymoat {

static bool isRewritten(const InvokeInst &Call, const Step &S) {
  return !S.Side.empty() || S.StartsOpenLoop || any_of(make_second_range(S.Targets), [&](const Target &T) {
    const bool IsExpanded = goesThroughPointer(Call) && (T.Side == "open" || !T.Variant.empty() || (T.Callee && T.Callee->Copy != T.Callee->Original));
    return IsExpanded || !T.Guards.empty() || !T.Before.empty() || !T.After.empty() || !T.Loans.empty();
  });
}

void dropLandingPads(Replica &R, const Marks &M) {
  if (!R.Body->hasPersonalityFn())
    return;
  DenseMap<Value *, std::pair<WeakVH *, const Step *>> Steps;
  bool HasGates = M.IsGated;
  for (auto &[Handle, S] : R.Steps) {
    Steps[Handle] = {&Handle, S};
    HasGates |= !S->Side.empty() || S->StartsOpenLoop;
  }
  const DominatorTree Dominators(M.F);
  const LoopInfo Loops(Dominators);
  SmallVector<InvokeInst *> Moving;
  for (BasicBlock &Block : M.F) {
    auto *Call = dyn_cast<InvokeInst>(Block.getTerminator());
    const Step *S = Call ? Steps.lookup(Call).second : nullptr;
    auto HoldsBlock = [&](BasicBlock *Header) { return Loops.getLoopFor(Header)->contains(&Block); };
    if (Call && ((S && isRewritten(*Call, *S)) || (HasGates && goesThroughPointer(*Call)) || any_of(M.OpenLoopHeaders, HoldsBlock)))
      Moving.push_back(Call);
  }
  for (InvokeInst *Call : Moving) {
    errs() << placeOf(*Call) << ": warning: this call goes through a gate, so its function's "
           << "cleanups do not run if it unwinds; compile without -fexceptions\n";
    WeakVH *Handle = Steps.lookup(Call).first;
    CallInst *Plain = changeToCall(Call);
    if (Handle)
      *Handle = Plain;
  }
  EliminateUnreachableBlocks(M.F, nullptr, /*KeepOneInputPHIs=*/true);
}

} // namespace keymoat
