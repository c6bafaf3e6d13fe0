// To test each access costs several times what the codec does. So a function with many accesses
// through its parameters tests those once, and goes on in a *variant* that knows what they point
// to.

#include "Generator.h"
#include "Modules.h"

#include "llvm/ADT/MapVector.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace keymoat {
namespace {

/// Each parameter that may be of either kind doubles the variants.
constexpr unsigned LeastWeight = 8, WeightOfLoops = 8, MostInstructions = 4000, MostEitherWay = 3;

struct Use {
  unsigned Weight = 0;
  bool IsSurelyCoded = true, IsUnlikely = true;
};

struct Survey {
  /// The busiest first.
  SmallVector<std::pair<Argument *, Use>> Parameters;
  bool HasNarrowAccess = false, HasCall = false;
};

Survey survey(Function &F) {
  const DominatorTree Dominators(F);
  const LoopInfo Loops(Dominators);
  MapVector<Argument *, Use> Uses;
  Survey Found;
  for (Instruction &I : instructions(F)) {
    if (const auto *Call = dyn_cast<CallInst>(&I))
      Found.HasCall |= !Call->getIntrinsicID() && !Call->isInlineAsm();
    Value *Address = getLoadStorePointerOperand(&I);
    if (!Address)
      continue;
    Found.HasNarrowAccess |= F.getDataLayout().getTypeStoreSize(getLoadStoreType(&I)) < 8;
    SmallVector<const Value *> Objects;
    getUnderlyingObjects(Address, Objects, nullptr, /*MaxLookup=*/0);
    if (Objects.size() != 1 || !isa<Argument>(Objects[0]))
      continue;
    Use &Of = Uses[F.getArg(cast<Argument>(Objects[0])->getArgNo())];
    Of.Weight += Loops.getLoopFor(I.getParent()) ? WeightOfLoops : 1;
    Of.IsSurelyCoded &= certaintyOf(I) == "must";
    Of.IsUnlikely &= certaintyOf(I) == "unlikely";
  }
  Found.Parameters.assign(Uses.begin(), Uses.end());
  erase_if(Found.Parameters,
           [](auto &Each) { return Each.second.IsUnlikely || Each.second.Weight < 3; });
  sort(Found.Parameters, [](auto &One, auto &Other) {
    return std::pair(One.second.Weight, One.first->getArgNo()) >
           std::pair(Other.second.Weight, Other.first->getArgNo());
  });
  return Found;
}

Function *copyOf(Function &F) {
  ValueToValueMapTy Values;
  return CloneFunction(&F, Values);
}

void handOn(IRBuilder<> &Builder, Function &Variant) {
  Function &F = *Builder.GetInsertBlock()->getParent();
  CallInst *Call = Builder.CreateCall(&Variant, SmallVector<Value *>(make_pointer_range(F.args())));
  Call->setAttributes(F.getAttributes().removeFnAttributes(F.getContext()));
  Call->setCallingConv(F.getCallingConv());
  Call->setTailCall();
  Call->getType()->isVoidTy() ? Builder.CreateRetVoid() : Builder.CreateRet(Call);
}

} // namespace

void makeVariants(Function &F) {
  const Survey Found = survey(F);
  const unsigned Size = F.getInstructionCount();
  SmallVector<Argument *> Coded, Either;
  unsigned Weight = 0;
  for (const auto &[Parameter, Of] : Found.Parameters) {
    const bool HasRoom = Either.empty() || (Either.size() < MostEitherWay &&
                                            Size << (Either.size() + 1) <= MostInstructions);
    if (Of.IsSurelyCoded || HasRoom)
      (Of.IsSurelyCoded ? Coded : Either).push_back(Parameter), Weight += Of.Weight;
  }
  if (Weight < LeastWeight || F.hasOptNone() || F.hasOptSize() || F.callsFunctionThatReturnsTwice())
    return;
  // A call could start a thread.
  const bool WantsToBeAlone = Found.HasNarrowAccess && !Found.HasCall;

  Function *General = copyOf(F);
  SmallVector<Function *> Variants; // A bit of the index is set if that parameter is coded.
  for (unsigned Kinds = 0; Kinds < 1U << Either.size(); Kinds++) {
    Function &Variant = *Variants.emplace_back(copyOf(F));
    auto Assume = [&](Argument *Parameter, bool IsCoded) {
      Argument &Own = *Variant.getArg(Parameter->getArgNo());
      Own.addAttr(Attribute::get(F.getContext(), IsCoded ? CodedAttribute : PlainAttribute));
      if (IsCoded)
        Own.addAttr(Attribute::getWithAlignment(F.getContext(), Align(8)));
    };
    for (Argument *Each : Coded)
      Assume(Each, true);
    for (const auto &[Bit, Each] : enumerate(Either))
      Assume(Each, Kinds >> Bit & 1);
    if (WantsToBeAlone)
      Variant.addFnAttr(AloneAttribute);
  }

  F.deleteBody();
  F.setLinkage(GlobalValue::InternalLinkage);
  IRBuilder<> Builder(BasicBlock::Create(F.getContext(), "", &F));
  BasicBlock *Otherwise = BasicBlock::Create(F.getContext(), "", &F);
  SmallVector<CallInst *> Tests;
  auto Require = [&](StringRef Test, ArrayRef<Value *> Arguments) {
    BasicBlock *Next = BasicBlock::Create(F.getContext(), "", &F, Otherwise);
    Builder.CreateCondBr(
        Tests.emplace_back(Builder.CreateCall(&primitiveCalled(F, Test), Arguments)), Next,
        Otherwise);
    Builder.SetInsertPoint(Next);
  };
  if (WantsToBeAlone)
    Require("is_alone", {});
  for (Argument *Each : Coded)
    Require("has_near_words", Each);
  std::function<void(unsigned, unsigned)> Choose = [&](unsigned Bit, unsigned Kinds) {
    if (Bit == Either.size())
      return handOn(Builder, *Variants[Kinds]);
    BasicBlock *IfCoded = BasicBlock::Create(F.getContext(), "", &F, Otherwise);
    BasicBlock *IfNot = BasicBlock::Create(F.getContext(), "", &F, Otherwise);
    Builder.CreateCondBr(
        Tests.emplace_back(Builder.CreateCall(&primitiveCalled(F, "has_near_words"), Either[Bit])),
        IfCoded, IfNot);
    Builder.SetInsertPoint(IfCoded);
    Choose(Bit + 1, Kinds | 1U << Bit);
    Builder.SetInsertPoint(IfNot);
    Require("is_plain", Either[Bit]);
    Choose(Bit + 1, Kinds);
  };
  Choose(0, 0);
  Builder.SetInsertPoint(Otherwise);
  handOn(Builder, *General);
  for (CallInst *Test : Tests) {
    InlineFunctionInfo Unused;
    InlineFunction(*Test, Unused);
  }
}

} // namespace keymoat
