// Functions that begin with a test, and may then leave their work to another call.

#include "Gates.h"
#include "Modules.h"

#include "runtime/layout.h"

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

/// `Condition ? Then() : 0`
static Value *onlyIf(IRBuilder<> &Builder, Value *Condition, function_ref<Value *()> Then) {
  Instruction *Rest = &*Builder.GetInsertPoint();
  BasicBlock *Head = Rest->getParent();
  Instruction *End = SplitBlockAndInsertIfThen(Condition, Rest, /*Unreachable=*/false);
  Builder.SetInsertPoint(End->getParent(), End->getIterator());
  Value *Found = Then();
  Builder.SetInsertPoint(Rest->getParent(), Rest->getIterator());
  PHINode *Result = Builder.CreatePHI(Found->getType(), 2);
  Result->addIncoming(Constant::getNullValue(Found->getType()), Head);
  Result->addIncoming(Found, End->getParent());
  return Result;
}

static SmallVector<Value *> valuesAt(ArrayRef<Value *> All, const std::set<int64_t> &Positions) {
  return to_vector(map_range(Positions, [&](int64_t At) { return All[At]; }));
}

static Value *holdsAt(IRBuilder<> &Builder, StringRef Test, ArrayRef<Value *> All,
                      const Condition &C) {
  return C.Always ? Builder.getTrue() : holdsForAny(Builder, Test, valuesAt(All, C.Positions));
}

/// `Cursor ? *Cursor : NULL`
static Value *behind(IRBuilder<> &Builder, Value *Cursor) {
  return onlyIf(Builder, Builder.CreateIsNotNull(Cursor),
                [&] { return Builder.CreateLoad(Cursor->getType(), Cursor); });
}

void forwardEntry(Function &F, Function &Copy) {
  callInstead(F, &Copy, [](IRBuilder<> &Builder) { return Builder.getTrue(); });
}

Error guardEntry(Function &F, const Condition &When) {
  const SmallVector<Value *> Parameters(make_pointer_range(F.args()));
  BasicBlock *Call = callInstead(F, &F, [&](IRBuilder<> &Builder) {
    return holdsAt(Builder, "__keymoat_needs_key", Parameters, When);
  });
  Gate G{"stay_open"};
  G.addArguments(Call->front(), When.Positions);
  return outline(Call, G).takeError();
}

Error gateEntry(const Activation &Gated) {
  Function &F = *Gated.Entry;
  admitOpenCallers(F);
  shrink(F);
  Gated.Copy->addFnAttr(EntryAttribute, F.getName());
  // With no domains of its own, the gate would add nothing to one that has opened its arguments.
  const bool OnlyWidens = Gated.IsOnEitherSide && !Gated.Gate.Domains;
  SmallVector<Value *> Tested(make_pointer_range(F.args()));
  BasicBlock *Call = callInstead(F, Gated.Copy, [&](IRBuilder<> &Builder) {
    for (const int64_t At : Gated.Cursors)
      Tested[At] = behind(Builder, Tested[At]);
    return OnlyWidens ? anyIsClosed(Builder, valuesAt(Tested, Gated.Entered.Positions))
                      : holdsAt(Builder, "__keymoat_is_protected", Tested, Gated.Entered);
  });
  Gate G{"enter", Gated.Gate.Domains};
  for (const schema::GateWitness Each : Gated.Gate.Witnesses)
    G.OuterWitnesses.push_back(Tested[Each.Position]);
  return outline(Call, G).takeError();
}

/// Whether `Block` lies in either range of the runtime's `struct keymoat_blocks`.
static Value *isRuntimeBlock(IRBuilder<> &Builder, Value *Block) {
  auto LiesIn = [&](unsigned Bounds) {
    Value *Length = loadFromRuntime(Builder, "__keymoat_blocks", Bounds + BOUNDS_SIZE);
    Value *Start = loadFromRuntime(Builder, "__keymoat_blocks", Bounds + BOUNDS_START);
    Value *Address = Builder.CreatePtrToInt(Block, Start->getType());
    return Builder.CreateICmpULT(Builder.CreateSub(Address, Start), Length);
  };
  return onlyIf(Builder, liesInSpan(Builder, Block), [&] {
    Value *InHeap = LiesIn(BLOCKS_HEAP);
    return Builder.CreateOr(InHeap, LiesIn(BLOCKS_RECORDS));
  });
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

Error enterCodedCopy(Function &F) {
  BasicBlock *Call = callInstead(F, &F, [](IRBuilder<> &Builder) {
    return Builder.CreateIsNotNull(
        callRuntime(Builder, "__keymoat_is_plain_in_gate", Builder.getInt32Ty(), {}));
  });
  return outline(Call, {"enter"}).takeError();
}

} // namespace keymoat
