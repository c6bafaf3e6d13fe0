// Gathers the marked instructions of a function into regions, each of which gets one gate.

#include "Gates.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace keymoat {
namespace {

using Blocks = SmallVector<BasicBlock *>;

/// The code behind the gates of one function. Each region's first block is its only entry.
struct Regions {
  std::vector<Blocks> All;
  DenseMap<const BasicBlock *, size_t> Numbers;

  void add(ArrayRef<BasicBlock *> Region) {
    All.emplace_back(Region);
    for (const BasicBlock *Block : Region)
      Numbers[Block] = All.size();
  }

  /// 0 outside all regions.
  size_t of(const BasicBlock *Block) const { return Numbers.lookup(Block); }
};

/// Gives each run of marked instructions in `Block` that have one label a block of its own.
void addRuns(BasicBlock *Block, const SetVector<Instruction *> &Marked, Regions &Found,
             const Marks *Labelled) {
  auto LabelOf = [&](Instruction &I) { return Labelled ? Labelled->Gates.lookup(&I).Domains : 0; };
  auto IsMarked = [&](Instruction &I) { return !isa<PHINode>(I) && Marked.contains(&I); };
  for (auto Start = find_if(*Block, IsMarked); Start != Block->end();
       Start = find_if(*Block, IsMarked)) {
    BasicBlock *Run = Block->splitBasicBlock(Start);
    Found.add(Run);
    const Label Domains = LabelOf(Run->front());
    const auto End =
        find_if_not(*Run, [&](Instruction &I) { return IsMarked(I) && LabelOf(I) == Domains; });
    if (End == Run->end())
      return;
    Block = Run->splitBasicBlock(End);
  }
}

/// A phi that is reached from another region would carry its secret through closed code.
void demoteSecretPhis(const Regions &Loops, Marks &M) {
  for (Instruction *I : SmallVector<Instruction *>(M.Secret.getArrayRef())) {
    auto *Phi = dyn_cast<PHINode>(I);
    const size_t Region = Loops.of(I->getParent());
    if (!Phi || (Region && all_of(Phi->blocks(), [&](auto *B) { return Loops.of(B) == Region; })))
      continue;
    M.Secret.remove(Phi);
    M.Open.remove(Phi);
    const Label Domains = M.Labels.lookup(Phi);
    const Opening Around{Domains | M.Gates.lookup(Phi).Domains};
    M.Labels.erase(Phi);
    M.Gates.erase(Phi);
    AllocaInst *Slot = DemotePHIToStack(Phi);
    if (!Slot)
      continue;
    M.Homes[Slot] = "protected";
    M.Labels[Slot] = Domains;
    for (User *Access : Slot->users()) {
      M.Open.insert(cast<Instruction>(Access));
      M.Gates[cast<Instruction>(Access)] = Around;
      if (auto *Load = dyn_cast<LoadInst>(Access)) {
        M.Secret.insert(Load);
        M.Labels[Load] = Domains;
      }
    }
  }
}

/// A secret goes from one region to another in a protected slot. A use in closed code is one that
/// the plan has released, as a length or a verdict.
void demoteSecretValues(const Regions &Open, Marks &M) {
  IRBuilder<> Builder(M.F.getContext());
  for (Instruction *Secret : M.Secret) {
    const size_t Home = Open.of(Secret->getParent());
    AllocaInst *Slot = nullptr;
    for (Use &Later : make_early_inc_range(Secret->uses())) {
      auto *User = cast<Instruction>(Later.getUser());
      const size_t There = Open.of(User->getParent());
      if (!Home || !There || There == Home)
        continue;
      if (auto *Phi = dyn_cast<PHINode>(User))
        User = Phi->getIncomingBlock(Later)->getTerminator();
      if (!Open.of(User->getParent()))
        continue;
      if (!Slot) {
        Slot = new AllocaInst(Secret->getType(), 0, "", M.F.getEntryBlock().begin());
        M.Homes[Slot] = "protected";
        M.Labels[Slot] = M.Labels.lookup(Secret);
      }
      Builder.SetInsertPoint(User);
      Later.set(Builder.CreateLoad(Secret->getType(), Slot));
    }
    if (!Slot)
      continue;
    new StoreInst(Secret, Slot, *Secret->getInsertionPointAfterDef());
    for (User *Access : Slot->users())
      M.Gates[cast<Instruction>(Access)] = {M.Labels.lookup(Slot)};
  }
}

Regions findOpenRegions(Marks &M) {
  Regions Open;
  const DominatorTree Dominators(M.F);
  const LoopInfo Loops(Dominators);
  for (BasicBlock *Header : make_first_range(M.OpenLoopHeaders))
    Open.add(Loops.getLoopFor(Header)->getBlocks());
  demoteSecretPhis(Open, M);
  for (BasicBlock *Block : Blocks(make_pointer_range(M.F)))
    if (!Open.of(Block))
      addRuns(Block, M.Open, Open, &M);
  demoteSecretValues(Open, M);
  return Open;
}

/// Code that the plan does not know, such as the load of a secret from its slot, needs the gate.
bool isOptional(const Blocks &Region, const Marks &M) {
  return !M.Optional.empty() && all_of(Region, [&](BasicBlock *Block) {
    return all_of(*Block,
                  [&](Instruction &I) { return I.isTerminator() || M.Optional.contains(&I); });
  });
}

/// A gated function is open already, but may have to open more for some of its calls.
Regions findWiderRegions(Marks &M) {
  SetVector<Instruction *> Calls;
  for (Instruction &I : instructions(M.F))
    if (!M.Gates.lookup(&I).Witnesses.empty() && !M.Closed.contains(&I))
      Calls.insert(&I);
  Regions Wider;
  for (BasicBlock *Block : Blocks(make_pointer_range(M.F)))
    addRuns(Block, Calls, Wider, &M);
  return Wider;
}

Gate gateFor(const Blocks &Region, const Marks &M) {
  Gate G{"enter", M.OpenLoopHeaders.lookup(Region.front()), {}, isOptional(Region, M)};
  for (BasicBlock *Block : Region)
    for (Instruction &I : *Block)
      if (const auto Found = M.Gates.find(&I); Found != M.Gates.end()) {
        G.Domains |= Found->second.Domains;
        G.addWitnesses(I, Found->second);
      }
  return G;
}

} // namespace

Error placeGates(Marks &M) {
  SmallVector<Function *> OpenCode;
  if (M.IsGated || M.IsOnEitherSide) {
    probeStack(M.F);
    OpenCode.push_back(&M.F);
  }
  for (const Blocks &Region : (M.IsGated ? findWiderRegions : findOpenRegions)(M).All)
    if (Error Failure = outline(Region, gateFor(Region, M)).moveInto(OpenCode.emplace_back()))
      return Failure;
  erase(OpenCode, nullptr);
  for (Function *F : OpenCode) {
    Regions Closed;
    for (BasicBlock *Block : Blocks(make_pointer_range(*F)))
      addRuns(Block, M.Closed, Closed, nullptr);
    for (const Blocks &Region : Closed.All)
      if (Error Failure = outline(Region, {"leave"}).takeError())
        return Failure;
  }
  return Error::success();
}

} // namespace keymoat
