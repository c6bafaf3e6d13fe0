// Gathers the marked instructions of a function into regions, each of which gets one gate.

#include "Rewrite.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/IR/Dominators.h"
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

/// Gives each run of marked instructions in `Block` a block of its own.
void addRuns(BasicBlock *Block, const SetVector<Instruction *> &Marked, Regions &Found) {
  auto IsMarked = [&](Instruction &I) { return !isa<PHINode>(I) && Marked.contains(&I); };
  for (auto Start = find_if(*Block, IsMarked); Start != Block->end();
       Start = find_if(*Block, IsMarked)) {
    BasicBlock *Run = Block->splitBasicBlock(Start);
    Found.add(Run);
    const auto End = find_if_not(*Run, IsMarked);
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
    AllocaInst *Slot = DemotePHIToStack(Phi);
    if (!Slot)
      continue;
    M.Homes[Slot] = "protected";
    for (User *Access : Slot->users()) {
      M.Open.insert(cast<Instruction>(Access));
      if (auto *Load = dyn_cast<LoadInst>(Access))
        M.Secret.insert(Load);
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
      }
      Builder.SetInsertPoint(User);
      Later.set(Builder.CreateLoad(Secret->getType(), Slot));
    }
    if (Slot)
      new StoreInst(Secret, Slot, *Secret->getInsertionPointAfterDef());
  }
}

Regions findOpenRegions(Marks &M) {
  Regions Open;
  const DominatorTree Dominators(M.F);
  const LoopInfo Loops(Dominators);
  for (BasicBlock *Header : M.OpenLoopHeaders)
    Open.add(Loops.getLoopFor(Header)->getBlocks());
  demoteSecretPhis(Open, M);
  for (BasicBlock *Block : Blocks(make_pointer_range(M.F)))
    if (!Open.of(Block))
      addRuns(Block, M.Open, Open);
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

} // namespace

Error placeGates(Marks &M) {
  SmallVector<Function *> OpenCode;
  if (M.IsGated || M.IsOnEitherSide) {
    probeStack(M.F);
    OpenCode.push_back(&M.F);
  }
  if (!M.IsGated)
    for (const Blocks &Region : findOpenRegions(M).All)
      if (Error Failure = outline(Region, "enter", M.Label, isOptional(Region, M))
                              .moveInto(OpenCode.emplace_back()))
        return Failure;
  erase(OpenCode, nullptr);
  for (Function *F : OpenCode) {
    Regions Closed;
    for (BasicBlock *Block : Blocks(make_pointer_range(*F)))
      addRuns(Block, M.Closed, Closed);
    for (const Blocks &Region : Closed.All)
      if (Error Failure = outline(Region, "leave", M.Label).takeError())
        return Failure;
  }
  return Error::success();
}

} // namespace keymoat
