// Leaves a coded function with no instruction that touches memory but for loads, stores and copies,
// and none that the compiler would carry out in a stack slot or by a call of its own library.

#include "Generator.h"
#include "Modules.h"

#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/PassInstrumentation.h"
#include "llvm/Transforms/Scalar/ScalarizeMaskedMemIntrin.h"
#include "llvm/Transforms/Utils/IntegerDivision.h"

using namespace llvm;

namespace keymoat {
namespace {

/// For a target that has none of them.
void scalarizeMaskedAccesses(Function &F) {
  FunctionAnalysisManager Analyses;
  Analyses.registerPass([] { return TargetIRAnalysis(); });
  Analyses.registerPass([] { return DominatorTreeAnalysis(); });
  Analyses.registerPass([] { return PassInstrumentationAnalysis(); });
  ScalarizeMaskedMemIntrinPass().run(F, Analyses);
}

/// An element at a variable index.
Value *chooseElement(Instruction &I) {
  IRBuilder<> Builder(&I);
  Value *Vector = I.getOperand(0), *Index = I.getOperand(I.getNumOperands() - 1);
  Value *Result = isa<InsertElementInst>(I) ? Vector : Constant::getNullValue(I.getType());
  for (unsigned At = 0; At < cast<FixedVectorType>(Vector->getType())->getNumElements(); At++)
    Result = Builder.CreateSelect(
        Builder.CreateICmpEQ(Index, ConstantInt::get(Index->getType(), At)),
        isa<InsertElementInst>(I) ? Builder.CreateInsertElement(Vector, I.getOperand(1), At)
                                  : Builder.CreateExtractElement(Vector, At),
        Result);
  return Result;
}

/// An argument on the stack then goes through a register, by a plain move.
Value *pinToRegister(IRBuilder<> &Builder, Value *Argument) {
  Type *T = Argument->getType();
  const bool IsGeneral = T->isPointerTy() || (T->isIntegerTy() && T->getIntegerBitWidth() <= 64);
  if (!IsGeneral && !T->isFloatTy() && !T->isDoubleTy())
    return Argument;
  CallInst *Pinned = Builder.CreateCall(
      InlineAsm::get(FunctionType::get(T, T, false), "", IsGeneral ? "=r,0" : "=x,0", false),
      Argument);
  Pinned->setDoesNotAccessMemory();
  return Pinned;
}

/// The first that may find no register. A wide integer takes two.
unsigned firstOnStack(const FunctionType &Type) {
  constexpr unsigned Registers = 6;
  const unsigned Wide = count_if(Type.params(), [](auto *T) { return T->isIntegerTy(128); });
  return Registers - std::min(Wide, Registers);
}

/// One that only works through a buffer ends soon enough.
bool mayRunLong(const Loop &L) {
  auto MayWait = [](const Instruction &I) {
    const auto *Load = dyn_cast<LoadInst>(&I);
    const auto *Call = dyn_cast<CallInst>(&I);
    return (Load && !Load->isSimple() && !Load->getPointerAddressSpace()) ||
           (!Load && I.isAtomic()) || (Call && !Call->getIntrinsicID() && !Call->isInlineAsm());
  };
  return !L.isInnermost() || L.hasNoExitBlocks() ||
         any_of(L.blocks(), [&](const BasicBlock *Block) { return any_of(*Block, MayWait); });
}

/// Signals wait while coded code runs, so it lets them in now and then.
void addTicks(Function &F) {
  const DominatorTree Dominators(F);
  for (const Loop *Outermost : LoopInfo(Dominators)) {
    IRBuilder<> Builder(Outermost->getHeader(), Outermost->getHeader()->getFirstInsertionPt());
    auto *Type = FunctionType::get(Builder.getInt64Ty(), false);
    if (mayRunLong(*Outermost))
      Builder.CreateCall(InlineAsm::get(Type, "keymoat_tick $0", "=r,~{flags}", true));
  }
}

bool usesX87(const Instruction &I) {
  auto IsLong = [](const Value *V) { return V->getType()->isX86_FP80Ty(); };
  return IsLong(&I) || any_of(I.operands(), IsLong);
}

bool followsUnknownPointer(const IntrinsicInst &Call) {
  return Call.mayReadOrWriteMemory() && !isa<MemIntrinsic>(Call) && !Call.isAssumeLikeIntrinsic() &&
         !is_contained({Intrinsic::load_relative, Intrinsic::prefetch, Intrinsic::stackrestore},
                       Call.getIntrinsicID()) &&
         any_of(Call.args(), [](Value *Each) { return Each->getType()->isPtrOrPtrVectorTy(); });
}

Error simplify(Instruction &I) {
  IRBuilder<> Builder(&I);
  Value *Simpler = nullptr;
  auto *Intrinsic = dyn_cast<IntrinsicInst>(&I);
  if (usesX87(I))
    return errorAt(I, "a long double in code that runs in a gate cannot be masked or encrypted");
  if (isa<ExtractElementInst, InsertElementInst>(I) &&
      !isa<Constant>(I.getOperand(I.getNumOperands() - 1))) {
    Simpler = chooseElement(I);
  } else if (I.isIntDivRem() && I.getType()->isIntegerTy() &&
             I.getType()->getIntegerBitWidth() > 64) {
    const bool Divides = I.getOpcode() == Instruction::UDiv || I.getOpcode() == Instruction::SDiv;
    (Divides ? expandDivision : expandRemainder)(cast<BinaryOperator>(&I));
  } else if (Intrinsic && Intrinsic->getCalledFunction()->getName().contains(".ldu.dq")) {
    Simpler = Builder.CreateAlignedLoad(I.getType(), I.getOperand(0), Align(1));
  } else if (Intrinsic && followsUnknownPointer(*Intrinsic)) {
    return errorAt(I, "the accesses of '" + Intrinsic->getCalledFunction()->getName() +
                          "' cannot be masked or encrypted");
  } else if (auto *Call = dyn_cast<CallInst>(&I); Call && !Intrinsic && !Call->isInlineAsm()) {
    for (unsigned At = firstOnStack(*Call->getFunctionType()); At < Call->arg_size(); At++) {
      Call->setArgOperand(At, pinToRegister(Builder, Call->getArgOperand(At)));
      Call->setTailCallKind(CallInst::TCK_None);
    }
  }
  if (Simpler) {
    I.replaceAllUsesWith(Simpler);
    I.eraseFromParent();
  }
  return Error::success();
}

} // namespace

Error prepare(Function &F) {
  if (!F.hasFnAttribute(OwnAttribute))
    addTicks(F);
  scalarizeMaskedAccesses(F);
  for (Instruction *I : to_vector(make_pointer_range(instructions(F))))
    if (Error Failure = simplify(*I))
      return Failure;
  return Error::success();
}

void pinParameters(Function &F) {
  IRBuilder<> Builder(&F.getEntryBlock(), F.getEntryBlock().getFirstNonPHIOrDbgOrAlloca());
  for (unsigned At = firstOnStack(*F.getFunctionType()); At < F.arg_size(); At++)
    if (Value *Pinned = pinToRegister(Builder, F.getArg(At)); Pinned != F.getArg(At))
      F.getArg(At)->replaceUsesWithIf(Pinned, [&](Use &Each) { return Each.getUser() != Pinned; });
}

} // namespace keymoat
