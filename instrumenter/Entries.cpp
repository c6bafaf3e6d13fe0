// Functions that begin with a test, and may then leave their work to another call.

#include "Modules.h"
#include "Rewrite.h"

#include "../runtime/layout.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;

namespace keymoat {

/// `if (Test()) return Other(arguments);`. Returns the block that holds the call alone.
static BasicBlock *callInstead(Function &F, Value *Other,
                               function_ref<Value *(IRBuilder<> &)> Test) {
  IRBuilder<> Builder(&F.getEntryBlock(), afterLocals(F));
  if (DISubprogram *Source = F.getSubprogram())
    Builder.SetCurrentDebugLocation(DILocation::get(F.getContext(), Source->getLine(), 0, Source));
  const DebugLoc Line = Builder.getCurrentDebugLocation();
  Value *Holds = Test(Builder);
  Instruction *End =
      SplitBlockAndInsertIfThen(Holds, Builder.GetInsertPoint(), /*Unreachable=*/true);

  BasicBlock *Region = End->getParent();
  End->setDebugLoc(Line);
  Builder.SetInsertPoint(End);
  CallInst *Again = Builder.CreateCall(F.getFunctionType(), Other,
                                       SmallVector<Value *>(make_pointer_range(F.args())));
  Again->setAttributes(F.getAttributes().removeFnAttributes(F.getContext()));
  Again->setCallingConv(F.getCallingConv());
  Again->setIsNoInline();
  Region->splitBasicBlock(End);
  ReplaceInstWithInst(
      End, ReturnInst::Create(F.getContext(), F.getReturnType()->isVoidTy() ? nullptr : Again));
  return Region;
}

static SmallVector<Value *> parametersAt(Function &F, const std::set<int64_t> &Positions) {
  return to_vector_of<Value *>(map_range(Positions, [&](int64_t At) { return F.getArg(At); }));
}

/// A test of the parameters of `F` at `Positions`.
static auto anyParameter(Function &F, StringRef Test, const std::set<int64_t> &Positions) {
  return [&F, Test, &Positions](IRBuilder<> &Builder) -> Value * {
    if (Positions.count(Untested))
      return Builder.getTrue();
    return holdsForAny(Builder, Test, parametersAt(F, Positions));
  };
}

void forwardEntry(Function &F, Function &Copy) {
  callInstead(F, &Copy, [](IRBuilder<> &Builder) { return Builder.getTrue(); });
}

Error guardEntry(Function &F, const std::set<int64_t> &Positions) {
  BasicBlock *Call = callInstead(F, &F, anyParameter(F, "__keymoat_needs_key", Positions));
  Gate G{"stay_open"};
  G.addWitnesses(Call->front(), Positions);
  return outline(Call, G).takeError();
}

Error gateEntry(const Activation &Gated, const std::set<int64_t> &Positions) {
  Function &F = *Gated.Original;
  admitOpenCallers(F);
  shrink(F);
  Gated.Copy->addFnAttr(EntryAttribute, F.getName());
  // With no domains of its own, the gate would add nothing to one that has opened its arguments.
  const bool OnlyWidens = Gated.IsOnEitherSide && !Gated.Gate.Domains;
  BasicBlock *Call = callInstead(F, Gated.Copy, [&](IRBuilder<> &Builder) {
    return OnlyWidens ? anyIsClosed(Builder, parametersAt(F, Positions))
                      : anyParameter(F, "__keymoat_is_protected", Positions)(Builder);
  });
  Gate G{"enter", Gated.Gate.Domains};
  G.addWitnesses(Call->front(), Gated.Gate.Witnesses);
  return outline(Call, G).takeError();
}

/// Whether `Block` lies in either range of the runtime's `struct keymoat_blocks`.
static Value *isRuntimeBlock(IRBuilder<> &Builder, Value *Block) {
  Instruction *Rest = &*Builder.GetInsertPoint();
  auto LiesIn = [&](unsigned Bounds) {
    Value *Length = loadFromRuntime(Builder, "__keymoat_blocks", Bounds + BOUNDS_SIZE);
    Value *Start = loadFromRuntime(Builder, "__keymoat_blocks", Bounds + BOUNDS_START);
    Value *Address = Builder.CreatePtrToInt(Block, Start->getType());
    return Builder.CreateICmpULT(Builder.CreateSub(Address, Start), Length);
  };

  BasicBlock *Head = Rest->getParent();
  Instruction *Then =
      SplitBlockAndInsertIfThen(liesInSpan(Builder, Block), Rest, /*Unreachable=*/false);
  Builder.SetInsertPoint(Then->getParent(), Then->getIterator());
  Value *InHeap = LiesIn(BLOCKS_HEAP);
  Value *InEither = Builder.CreateOr(InHeap, LiesIn(BLOCKS_RECORDS));
  Builder.SetInsertPoint(Rest->getParent(), Rest->getIterator());
  PHINode *Holds = Builder.CreatePHI(Builder.getInt1Ty(), 2);
  Holds->addIncoming(Builder.getFalse(), Head);
  Holds->addIncoming(InEither, Then->getParent());
  return Holds;
}

void divertEntry(Function &F, StringRef Variant) {
  keepOutOfLine(F);
  callInstead(F, F.getParent()->getOrInsertFunction(Variant, F.getFunctionType()).getCallee(),
              [&](IRBuilder<> &Builder) { return isRuntimeBlock(Builder, F.getArg(0)); });
}

Error closeOnEntry(Function &F) {
  BasicBlock *Call = callInstead(F, &F, [](IRBuilder<> &Builder) {
    return Builder.CreateIsNotNull(
        callRuntime(Builder, "__keymoat_can_leave", Builder.getInt32Ty(), {}));
  });
  return outline(Call, {"leave"}).takeError();
}

} // namespace keymoat
