#include "Polish.h"

#include "Modules.h"

#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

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

namespace {
/// `if (!Parameter) return Result;`
struct EarlyReturn {
  Argument *Parameter;
  Value *Result;
};
} // namespace

static bool doesNothing(const BasicBlock &Block) {
  return none_of(Block, [](const Instruction &I) {
    return I.mayHaveSideEffects() && !I.isLifetimeStartOrEnd();
  });
}

static std::optional<EarlyReturn> earlyReturnOf(Function &F) {
  using namespace PatternMatch;
  if (!F.hasExactDefinition())
    return std::nullopt;
  BasicBlock *Entry = &F.getEntryBlock(), *IfNull = nullptr;
  Value *Tested = nullptr;
  // The optimiser has turned every test for inequality round.
  const auto IsNull = m_SpecificICmp(ICmpInst::ICMP_EQ, m_Value(Tested), m_Zero());
  if (!match(Entry->getTerminator(), m_Br(IsNull, m_BasicBlock(IfNull), m_BasicBlock())))
    return std::nullopt;
  auto *Return = dyn_cast<ReturnInst>(IfNull->getTerminator());
  if (!isa<Argument>(Tested) || !Tested->getType()->isPointerTy() || !Return ||
      !doesNothing(*Entry) || !doesNothing(*IfNull))
    return std::nullopt;
  Value *Result = Return->getReturnValue();
  if (Result)
    Result = Result->DoPHITranslation(IfNull, Entry);
  if (Result && !isa<Constant>(Result))
    return std::nullopt;
  return EarlyReturn{cast<Argument>(Tested), Result};
}

/// A call through a pointer may have another type than the function that it turns out to reach.
static bool passesWhatItTakes(const CallInst &Gate, const Function &Callee) {
  return Gate.getType() == Callee.getReturnType() && Gate.arg_size() > Callee.arg_size();
}

static void hoistNullTest(CallInst &Gate) {
  auto *Callee = dyn_cast<Function>(getUnderlyingObject(Gate.getArgOperand(0)));
  if (!Callee || !passesWhatItTakes(Gate, *Callee))
    return;
  const std::optional<EarlyReturn> Early = earlyReturnOf(*Callee);
  if (!Early)
    return;
  BasicBlock *Head = Gate.getParent();
  Value *Given = Gate.getArgOperand(Early->Parameter->getArgNo() + 1);
  Instruction *End = SplitBlockAndInsertIfThen(IRBuilder<>(&Gate).CreateIsNotNull(Given), &Gate,
                                               /*Unreachable=*/false);
  BasicBlock *Join = Gate.getParent();
  Gate.moveBefore(*End->getParent(), End->getIterator());
  if (!Early->Result)
    return;
  PHINode *Result = PHINode::Create(Gate.getType(), 2, "", Join->begin());
  Gate.replaceAllUsesWith(Result);
  Result->addIncoming(Early->Result, Head);
  Result->addIncoming(&Gate, Gate.getParent());
}

PreservedAnalyses HoistNullTests::run(Module &M, ModuleAnalysisManager & /*Analyses*/) {
  SmallVector<CallInst *> Gates;
  for (Function &F : M)
    for (Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallInst>(&I);
          Call && Call->hasFnAttr(GateAttribute) && !F.hasOptNone())
        Gates.push_back(Call);
  for (CallInst *Gate : Gates)
    hoistNullTest(*Gate);
  return Gates.empty() ? PreservedAnalyses::all() : PreservedAnalyses::none();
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
