#include "Polish.h"

#include "Modules.h"

#include "llvm/IR/Constants.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"

using namespace llvm;

namespace keymoat {

/// Stands for an address, if its order among the others is known.
static std::optional<int> rankOf(const Value *Address) {
  const auto *Symbol = dyn_cast<GlobalValue>(Address);
  if (!Symbol)
    return std::nullopt;
  if (isa<Function>(Symbol) && !Symbol->isDeclarationForLinker() && Symbol->isDSOLocal())
    return 1;
  if (Symbol->getName() == UnitStart || Symbol->getName() == UnitEnd)
    return Symbol->getName() == UnitStart ? 0 : 2;
  return std::nullopt;
}

PreservedAnalyses FoldTargetTests::run(Function &F, FunctionAnalysisManager & /*Analyses*/) {
  PreservedAnalyses Kept = PreservedAnalyses::all();
  for (Instruction &I : make_early_inc_range(instructions(F))) {
    auto *Test = dyn_cast<ICmpInst>(&I);
    if (!Test)
      continue;
    const std::optional<int> Left = rankOf(Test->getOperand(0)),
                             Right = rankOf(Test->getOperand(1));
    if (!Left || !Right || std::abs(*Left - *Right) != 1)
      continue;
    const bool Holds = ICmpInst::compare(APInt(8, *Left), APInt(8, *Right), Test->getPredicate());
    Test->replaceAllUsesWith(ConstantInt::getBool(F.getContext(), Holds));
    Test->eraseFromParent();
    Kept = PreservedAnalyses::allInSet<CFGAnalyses>();
  }
  return Kept;
}

void gatherEntries(Module &M) {
  for (Function *Copy : to_vector(make_pointer_range(M))) {
    Function *Entry = M.getFunction(Copy->getFnAttribute(EntryAttribute).getValueAsString());
    if (!Entry || Entry == Copy)
      continue;
    // No pointer of the program's leads to a copy, so it admits nothing in its entry's section.
    Copy->setSection(Entry->getSection());
    M.getFunctionList().splice(Copy->getIterator(), M.getFunctionList(), Entry);
  }
}

} // namespace keymoat
