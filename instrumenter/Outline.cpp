// The stack changes at a gate, so the code behind one moves into a function of its own. Its inputs
// and outputs travel in an argument block, which a thunk unpacks.

#include "Modules.h"
#include "Rewrite.h"

#include "llvm/Transforms/Utils/BasicBlockUtils.h"
#include "llvm/Transforms/Utils/CodeExtractor.h"

using namespace llvm;

namespace keymoat {
namespace {

/// `uint32_t thunk(void *block)`, as the gates expect. It returns the number of the region's exit.
/// `Body` takes its inputs by value, then the addresses of its outputs.
Function *makeThunk(Function &Body, StructType *Block, unsigned Inputs) {
  IRBuilder<> Builder(Body.getContext());
  auto *Signature = FunctionType::get(Builder.getInt32Ty(), Builder.getPtrTy(), false);
  Function *Thunk = Function::Create(Signature, GlobalValue::InternalLinkage,
                                     Body.getName() + ".thunk", Body.getParent());
  Thunk->addFnAttrs(AttrBuilder(Body.getContext(), Body.getAttributes().getFnAttrs()));
  Builder.SetInsertPoint(BasicBlock::Create(Body.getContext(), "", Thunk));
  SmallVector<Value *> Arguments;
  for (const auto &[At, Field] : enumerate(Block->elements())) {
    Value *Address = Builder.CreateStructGEP(Block, Thunk->getArg(0), At);
    Arguments.push_back(At < Inputs ? Builder.CreateLoad(Field, Address) : Address);
  }
  CallInst *Exit = Builder.CreateCall(&Body, Arguments);
  Builder.CreateRet(Exit->getType()->isVoidTy() ? Builder.getInt32(0)
                                                : Builder.CreateZExt(Exit, Builder.getInt32Ty()));
  return Thunk;
}

void removeLifetimeMarkers(BasicBlock &Block) {
  for (Instruction &I : make_early_inc_range(Block))
    if (I.isLifetimeStartOrEnd())
      I.eraseFromParent();
}

/// `if (no input is protected) Thunk(Block); else Gate;`
void bypassWhenPublic(CallInst &Gate, ArrayRef<Value *> Inputs) {
  IRBuilder<> Builder(&Gate);
  const auto Pointers =
      to_vector(make_filter_range(Inputs, [](Value *V) { return V->getType()->isPointerTy(); }));
  Value *Holds = holdsForAny(Builder, "__keymoat_is_protected", Pointers);
  Instruction *Open = nullptr, *Closed = nullptr;
  SplitBlockAndInsertIfThenElse(Holds, &Gate, &Open, &Closed);
  PHINode *Exit = PHINode::Create(Gate.getType(), 2, "", Gate.getIterator());
  Gate.replaceAllUsesWith(Exit);
  Gate.moveBefore(Open);
  Builder.SetInsertPoint(Closed);
  Exit->addIncoming(&Gate, Open->getParent());
  Exit->addIncoming(
      Builder.CreateCall(cast<Function>(Gate.getArgOperand(0)), Gate.getArgOperand(1)),
      Closed->getParent());
}

} // namespace

Expected<Function *> outline(ArrayRef<BasicBlock *> Region, StringRef Gate, int64_t Label,
                             bool IsOptional) {
  Function &Owner = *Region.front()->getParent();
  // LLVM 19 can pack the arguments itself, but crashes if the region has outputs.
  CodeExtractor Extractor(Region, nullptr, /*AggregateArgs=*/false, nullptr, nullptr, nullptr,
                          /*AllowVarArgs=*/false, /*AllowAlloca=*/false, nullptr, Gate.str());
  SetVector<Value *> Inputs, Outputs;
  Function *Body = Extractor.extractCodeRegion(CodeExtractorAnalysisCache(Owner), Inputs, Outputs);
  if (!Body)
    return errorAt(Region.front()->front(), "this code cannot be moved into a gate");
  probeStack(*Body);
  auto *Call = cast<CallInst>(Body->user_back());
  BasicBlock *Site = Call->getParent();
  removeLifetimeMarkers(*Site);

  SmallVector<Type *> Fields;
  for (const Use &Argument : Call->args())
    Fields.push_back(Argument.getOperandNo() < Inputs.size()
                         ? Argument->getType()
                         : cast<AllocaInst>(Argument)->getAllocatedType());
  StructType *Layout = StructType::get(Owner.getContext(), Fields);
  auto *Block = new AllocaInst(Layout, 0, "", Owner.getEntryBlock().begin());

  IRBuilder<> Builder(Call);
  for (const Use &Argument : Call->args()) {
    Value *Field = Builder.CreateStructGEP(Layout, Block, Argument.getOperandNo());
    if (Argument.getOperandNo() < Inputs.size()) {
      Builder.CreateStore(Argument, Field);
    } else {
      auto *Output = cast<AllocaInst>(Argument);
      Output->replaceAllUsesWith(Field);
      Output->eraseFromParent();
    }
  }
  CallInst *Exit =
      callRuntime(Builder, "__keymoat_" + Gate, Builder.getInt32Ty(),
                  {makeThunk(*Body, Layout, Inputs.size()), Block, Builder.getInt32(Label)});
  if (!Call->getType()->isVoidTy())
    Call->replaceAllUsesWith(Builder.CreateTrunc(Exit, Call->getType()));
  Call->eraseFromParent();
  if (IsOptional)
    bypassWhenPublic(*Exit, Inputs.getArrayRef());

  // The block of a reverse gate would be on the protected stack, which closed code cannot read.
  if (Gate == "leave" && !Fields.empty()) {
    Builder.SetInsertPoint(Site->getFirstInsertionPt());
    restoreStacks(*Site->getTerminator(), saveStacks(Builder));
    moveLocal(Builder, *Block, "ordinary", Label);
  }
  return Body;
}

} // namespace keymoat
