// What depends on the way that a branch goes.

#include "Facts.h"

#include "llvm/ADT/DepthFirstIterator.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/CFG.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace keymoat {
namespace {

/// An assertion does not, since the program goes on in only one way.
bool branches(const BasicBlock &Block) {
  SmallPtrSet<const BasicBlock *, 4> Ways;
  for (const BasicBlock *Next : successors(&Block))
    if (!isa<UnreachableInst>(Next->back()) && Ways.insert(Next).second && Ways.size() > 1)
      return isa<BranchInst, SwitchInst>(Block.back());
  return false;
}

bool calls(const Instruction &I) { return isa<CallBase>(I) && !isa<IntrinsicInst>(I); }

class Branches {
public:
  Branches(const ControlFlow &Flow, Facts &Out) : Flow(Flow), Out(Out) {}

  /// A block comes after its dominators.
  void describe(const BasicBlock &Block) {
    describeChoices(Block);
    describeArms(Block);
    if (Flow.Loops.isLoopHeader(&Block))
      describePositions(*Flow.Loops.getLoopFor(&Block));
  }

private:
  using Blocks = SmallVector<const BasicBlock *, 2>;

  Id branchOf(const BasicBlock *Block) { return Out.Ids[*Block->getTerminator()]; }

  const BasicBlock *dominatorOf(const BasicBlock *Block) const {
    const DomTreeNode *Above = Flow.Dominators.getNode(Block)->getIDom();
    return Above ? Above->getBlock() : nullptr;
  }

  void describeChoices(const BasicBlock &Join) {
    const Loop *L = Flow.Loops.isLoopHeader(&Join) ? Flow.Loops.getLoopFor(&Join) : nullptr;
    if (Join.phis().empty() || (L && L->getLoopLatch()))
      return;
    SmallSetVector<const BasicBlock *, 8> Deciding;
    SmallPtrSet<const BasicBlock *, 8> Seen;
    const BasicBlock *Top = L ? &Join : dominatorOf(&Join);
    for (const BasicBlock *Block : predecessors(&Join)) {
      if (L && !L->contains(Block))
        continue;
      Deciding.insert(Block);
      for (; Block != Top && Seen.insert(Block).second; Block = dominatorOf(Block))
        if (!Flow.PostDominators.dominates(Block, dominatorOf(Block)))
          Deciding.insert(dominatorOf(Block));
    }
    for (const BasicBlock *Block : Deciding)
      if (branches(*Block) && !(L && L->isLoopExiting(Block) && isa<BranchInst>(Block->back())))
        for (const PHINode &Choice : Join.phis())
          Out.add(schema::BranchChoice{branchOf(Block), Out.Ids[Choice]});
  }

  /// Whether the round of the loop, or else the function, can go on from `From` without `Arm`.
  /// Leaving a loop does not count: that is how errors are handled.
  bool canSkip(const BasicBlock &From, const BasicBlock &Arm) const {
    const Loop *L = Flow.Loops.getLoopFor(&From);
    if (!L)
      return !Flow.PostDominators.dominates(&Arm, &From);
    if (!L->contains(&Arm) || &Arm == L->getHeader())
      return false;
    if (Arm.getUniquePredecessor())
      return any_of(successors(&From),
                    [&](const BasicBlock *Other) { return Other != &Arm && L->contains(Other); });
    SmallPtrSet<const BasicBlock *, 16> Seen{&Arm};
    for (Blocks Open{&From}; !Open.empty();)
      for (const BasicBlock *Next : successors(Open.pop_back_val())) {
        if (Next == L->getHeader())
          return true;
        if (L->contains(Next) && Seen.insert(Next).second)
          Open.push_back(Next);
      }
    return false;
  }

  void describeArms(const BasicBlock &Block) {
    Blocks Around;
    for (const BasicBlock *Before : predecessors(&Block)) {
      if (!branches(*Before) || !canSkip(*Before, Block))
        continue;
      Around.push_back(Before);
      if (none_of(Block, calls))
        for (const Instruction &I : Block)
          if (isa<StoreInst>(I))
            Out.add(schema::BranchStore{branchOf(Before), Out.Ids[I]});
    }
    if (Around.empty())
      for (const BasicBlock *Outer : Owners.lookup(dominatorOf(&Block)))
        if (const Loop *L = Flow.Loops.getLoopFor(Outer);
            L ? L->contains(&Block) : !Flow.PostDominators.dominates(&Block, Outer))
          Around.push_back(Outer);
    for (const BasicBlock *Owner : Around)
      for (const Instruction &I : Block)
        if (isa<StoreInst, CallBase>(I) || (I.isTerminator() && branches(Block)))
          Out.add(schema::BranchArm{branchOf(Owner), Out.Ids[I]});
    Owners[&Block] = std::move(Around);
  }

  bool leadsTo(const Loop &L, Loop::Edge Exit, const Use &Later) const {
    const auto *Choice = dyn_cast<PHINode>(Later.getUser());
    const BasicBlock *Goal =
        Choice ? Choice->getIncomingBlock(Later) : cast<Instruction>(Later.getUser())->getParent();
    const SmallPtrSet<BasicBlock *, 1> Again{L.getHeader()};
    return L.contains(Goal) ? Goal == Exit.first
                            : isPotentiallyReachable(Exit.second, Goal, &Again, &Flow.Dominators);
  }

  void describePositions(const Loop &L) {
    SmallVector<Loop::Edge> Exits;
    L.getExitEdges(Exits);
    for (const PHINode &Counter : L.getHeader()->phis())
      for (const Use &Later : Counter.uses())
        if (Counter.getType()->isIntegerTy() && !L.contains(cast<Instruction>(Later.getUser())))
          for (const Loop::Edge &Exit : Exits)
            if (branches(*Exit.first) && leadsTo(L, Exit, Later))
              Out.add(schema::LoopResult{branchOf(Exit.first), Out.Ids[Counter],
                                         Out.Ids[*Later.getUser()]});
  }

  const ControlFlow &Flow;
  Facts &Out;
  /// For each block, those whose branches have it in an arm, with no other branch in between.
  DenseMap<const BasicBlock *, Blocks> Owners;
};

} // namespace

void describeBranches(const ControlFlow &Flow, Facts &Out) {
  Branches Describer(Flow, Out);
  for (const DomTreeNode *Node : depth_first(Flow.Dominators.getRootNode()))
    Describer.describe(*Node->getBlock());
}

} // namespace keymoat
