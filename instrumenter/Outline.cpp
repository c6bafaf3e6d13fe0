// The stack changes at a gate, so the code behind one moves into a function of its own. Its inputs
// and outputs stay in registers if they fit, and else travel in a block, which a thunk unpacks.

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

/// Makes the same call through `Gate`. The arguments after the `Inputs` are places for outputs.
Value *passInBlock(CallInst &Call, unsigned Inputs, StringRef Gate, int64_t Label) {
  SmallVector<Type *> Fields;
  for (const Use &Argument : Call.args())
    Fields.push_back(Argument.getOperandNo() < Inputs
                         ? Argument->getType()
                         : cast<AllocaInst>(Argument)->getAllocatedType());
  StructType *Layout = StructType::get(Call.getContext(), Fields);
  auto *Block = new AllocaInst(Layout, 0, "", Call.getFunction()->getEntryBlock().begin());

  IRBuilder<> Builder(&Call);
  auto Field = [&](const Use &Argument) {
    return Builder.CreateStructGEP(Layout, Block, Argument.getOperandNo());
  };
  for (const Use &Input : make_range(Call.arg_begin(), Call.arg_begin() + Inputs))
    Builder.CreateStore(Input, Field(Input));
  Value *Exit = callRuntime(
      Builder, "__keymoat_" + Gate, Builder.getInt32Ty(),
      {makeThunk(*Call.getCalledFunction(), Layout, Inputs), Block, Builder.getInt32(Label)});
  if (!Call.getType()->isVoidTy())
    Exit = Builder.CreateTrunc(Exit, Call.getType());
  for (const Use &Output : drop_begin(Call.args(), Inputs))
    Builder.CreateStore(Builder.CreateLoad(Fields[Output.getOperandNo()], Field(Output)), Output);

  // The block of a reverse gate would be on the protected stack, which closed code cannot read.
  if (Gate == "leave" && !Fields.empty()) {
    Builder.SetInsertPoint(Call.getParent()->getFirstInsertionPt());
    restoreStacks(*Call.getParent()->getTerminator(), saveStacks(Builder));
    moveLocal(Builder, *Block, "either", Label);
  }
  return Exit;
}

/// The bits of a register that a value of type `T` defines, if one register holds it.
std::optional<unsigned> registerBits(Type *T) {
  if (T->isVoidTy() || T->isPointerTy())
    return T->isVoidTy() ? 0 : 64;
  const unsigned Bits = T->isIntegerTy() ? T->getIntegerBitWidth() : 0;
  return is_contained({1, 8, 16, 32, 64}, Bits) ? std::optional(std::max(Bits, 8U)) : std::nullopt;
}

bool fitsRegisters(const CallInst &Call, int64_t Label) {
  constexpr unsigned ArgumentRegisters = 6;
  auto Fits = [&](const Use &Argument) {
    const unsigned At = Argument.getOperandNo();
    return registerBits(Argument->getType()) && !Call.isPassPointeeByValueArgument(At) &&
           !Call.paramHasAttr(At, Attribute::Nest);
  };
  const Function *Callee = Call.getCalledFunction();
  const bool IsOrdinary = Call.getCallingConv() == CallingConv::C && !Call.isInlineAsm() &&
                          !Call.hasOperandBundles() && !(Callee && Callee->isIntrinsic());
  const bool ResultFits = registerBits(Call.getType()) &&
                          (!Call.getType()->isIntegerTy(1) || Call.hasRetAttr(Attribute::ZExt));
  return Label == 0 && IsOrdinary && ResultFits && Call.arg_size() <= ArgumentRegisters &&
         all_of(Call.args(), Fits);
}

/// Makes the same call through a gate of runtime/calls.S.
Value *passInRegisters(CallInst &Call, StringRef Gate) {
  IRBuilder<> Builder(&Call);
  SmallVector<Value *> Arguments{Call.getCalledOperand()};
  SmallVector<Type *> Types{Builder.getPtrTy()};
  for (const Use &Argument : Call.args()) {
    Value *Whole = Argument;
    if (Call.paramHasAttr(Argument.getOperandNo(), Attribute::SExt))
      Whole = Builder.CreateSExt(Whole, Builder.getInt64Ty());
    if (Whole->getType()->isIntegerTy())
      Whole = Builder.CreateZExt(Whole, Builder.getInt64Ty());
    Arguments.push_back(Whole);
    Types.push_back(Whole->getType());
  }
  const unsigned Kind =
      Gate == "leave" ? Call.arg_size() : registerBits(Call.getType()).value_or(0);
  // Declared without parameters, it keeps whatever arguments each call gives it.
  Value *Entry = Call.getModule()
                     ->getOrInsertFunction(("__keymoat_" + Gate + "_call_" + Twine(Kind)).str(),
                                           Builder.getVoidTy())
                     .getCallee();
  CallInst *Through =
      Builder.CreateCall(FunctionType::get(Call.getType(), Types, false), Entry, Arguments);
  Through->addParamAttr(0, Attribute::Nest);
  return Through;
}

/// `if (a pointer among Inputs is protected) Call; else a copy of it;`
void bypassWhenPublic(CallInst &Call, ArrayRef<Value *> Inputs) {
  IRBuilder<> Builder(&Call);
  const auto Pointers =
      to_vector(make_filter_range(Inputs, [](Value *V) { return V->getType()->isPointerTy(); }));
  duplicate(Call, Builder.CreateNot(holdsForAny(Builder, "__keymoat_is_protected", Pointers)));
}

void replace(CallInst &Call, Value *Through) {
  if (!Call.getType()->isVoidTy())
    Call.replaceAllUsesWith(Through);
  Call.eraseFromParent();
}

CallInst *onlyCallIn(ArrayRef<BasicBlock *> Region) {
  const bool IsShort = Region.size() == 1 && hasNItems(*Region[0], 2) &&
                       Region[0]->getSingleSuccessor() &&
                       Region[0]->getSingleSuccessor() != Region[0];
  return IsShort ? dyn_cast<CallInst>(&Region[0]->front()) : nullptr;
}

} // namespace

Expected<Function *> outline(ArrayRef<BasicBlock *> Region, StringRef Gate, int64_t Label,
                             bool IsOptional) {
  if (CallInst *Only = onlyCallIn(Region); Only && !IsOptional && fitsRegisters(*Only, Label)) {
    replace(*Only, passInRegisters(*Only, Gate));
    return nullptr;
  }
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
  removeLifetimeMarkers(*Call->getParent());
  if (Body->getReturnType()->isIntegerTy(1))
    Body->addRetAttr(Attribute::ZExt);

  // Closed code could not store an output on the protected stack.
  const bool InRegisters = fitsRegisters(*Call, Label) && (Gate != "leave" || Outputs.empty());
  if (IsOptional)
    bypassWhenPublic(*Call, Inputs.getArrayRef());
  replace(*Call, InRegisters ? passInRegisters(*Call, Gate)
                             : passInBlock(*Call, Inputs.size(), Gate, Label));
  return Body;
}

} // namespace keymoat
