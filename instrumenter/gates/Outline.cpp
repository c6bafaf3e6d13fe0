// The stack changes at a gate, so the code behind one moves into a function of its own. Its inputs
// and outputs stay in registers if they fit, and else travel in a block, which a thunk unpacks.

#include "Gates.h"
#include "Modules.h"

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

/// What the witnesses come from, at the `Call` that is to go through the gate.
SetVector<Value *> witnessesAt(CallInst &Call, const Gate &G) {
  SetVector<Value *> Behind, Sources(G.OuterWitnesses.begin(), G.OuterWitnesses.end());
  for (Use *Witness : G.Witnesses)
    (Witness->getUser() == &Call ? Sources : Behind).insert(Witness->get());
  for (size_t Next = 0; Next < Behind.size(); Next++) {
    Value *Pointer = Behind[Next];
    if (auto *Input = dyn_cast<Argument>(Pointer))
      Sources.insert(Call.getArgOperand(Input->getArgNo()));
    else if (isa<Constant>(Pointer))
      Sources.insert(Pointer);
    else if (!isa<LoadInst, CallBase>(Pointer))
      for (Value *Base : cast<Instruction>(Pointer)->operands())
        if (Base->getType()->isPointerTy())
          Behind.insert(Base);
  }
  Sources.remove_if([](Value *V) { return !V->getType()->isPointerTy(); });
  return Sources;
}

/// Makes the same call through a gate. The arguments after the `Inputs` are places for outputs.
Value *passInBlock(CallInst &Call, unsigned Inputs, const Gate &G) {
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
  SmallVector<Value *> Arguments{makeThunk(*Call.getCalledFunction(), Layout, Inputs), Block};
  if (G.Kind != "leave")
    Arguments.push_back(labelOf(Builder, G.Domains, witnessesAt(Call, G).getArrayRef()));
  Value *Exit = callRuntime(Builder, "__keymoat_" + G.Kind, Builder.getInt32Ty(), Arguments);
  if (!Call.getType()->isVoidTy())
    Exit = Builder.CreateTrunc(Exit, Call.getType());
  for (const Use &Output : drop_begin(Call.args(), Inputs))
    Builder.CreateStore(Builder.CreateLoad(Fields[Output.getOperandNo()], Field(Output)), Output);

  // The block of a reverse gate would be on the protected stack, which closed code cannot read.
  if (G.Kind == "leave" && !Fields.empty()) {
    Builder.SetInsertPoint(Call.getParent()->getFirstInsertionPt());
    restoreStacks(*Call.getParent()->getTerminator(), saveStacks(Builder));
    moveLocal(Builder, *Block, "either");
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

/// With a codec, the one crossing into coded code takes a block.
bool fitsRegisters(const CallInst &Call) {
  if (Call.getModule()->getModuleFlag(CodecFlag))
    return false;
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
  return IsOrdinary && ResultFits && Call.arg_size() <= ArgumentRegisters &&
         all_of(Call.args(), Fits);
}

/// Makes the same call through a gate of runtime/gates/calls.S.
Value *passInRegisters(CallInst &Call, const Gate &G) {
  IRBuilder<> Builder(&Call);
  SmallVector<Value *> Arguments{Call.getCalledOperand()};
  SetVector<Value *> Witnesses = witnessesAt(Call, G);
  SmallVector<unsigned> Passed; // A stub looks at these.
  for (const Use &Argument : Call.args())
    if (G.Domains && G.Kind == "enter" && Witnesses.remove(Argument))
      Passed.push_back(Argument.getOperandNo() + 1);
  Value *Opened = labelOf(Builder, G.Domains, Witnesses.getArrayRef());
  if (!isa<Constant>(Opened))
    Arguments[0] = Builder.CreatePtrAdd(Arguments[0], Opened);
  const StringRef Name = G.Kind == "enter" && !isa<Constant>(Opened) ? "enter_label" : G.Kind;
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
      G.Kind == "leave" ? Call.arg_size() : registerBits(Call.getType()).value_or(0);
  // Declared without parameters, it keeps whatever arguments each call gives it.
  Value *Entry = Call.getModule()
                     ->getOrInsertFunction(("__keymoat_" + Name + "_call_" + Twine(Kind)).str(),
                                           Builder.getVoidTy())
                     .getCallee();
  auto *Signature = FunctionType::get(Call.getType(), Types, false);
  if (!Passed.empty())
    Entry = wideningStub(Entry, Signature, Passed, *Call.getFunction());
  CallInst *Through = Builder.CreateCall(Signature, Entry, Arguments);
  Through->addParamAttr(0, Attribute::Nest);
  Through->addFnAttr(Attribute::get(Call.getContext(), GateAttribute));
  return Through;
}

/// `if (a pointer among Inputs is protected) Call; else a copy of it;`
void bypassWhenPublic(CallInst &Call, ArrayRef<Value *> Inputs) {
  IRBuilder<> Builder(&Call);
  const auto Pointers =
      to_vector(make_filter_range(Inputs, [](Value *V) { return V->getType()->isPointerTy(); }));
  duplicate(Call, Builder.CreateNot(anyIsClosed(Builder, Pointers)), Odds::Mostly);
}

bool isRare(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  return Call && Call->hasFnAttr(Attribute::Cold);
}

/// The gate that stands for a rare call is as rare.
void replace(CallInst &Call, Value *Through) {
  if (auto *Gate = dyn_cast<CallInst>(Through); Gate && isRare(Call))
    Gate->addFnAttr(Attribute::Cold);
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

void Gate::addWitnesses(Instruction &I, const Opening &Wanted) {
  const bool AddressIsSecond = isa<StoreInst>(I);
  for (const schema::GateWitness Each : Wanted.Witnesses) {
    const bool IsAddress = Each.Kind == schema::GateWitness::AccessedAddress;
    Witnesses.push_back(&I.getOperandUse(IsAddress ? AddressIsSecond : Each.Position));
  }
}

void Gate::addArguments(Instruction &Call, const std::set<int64_t> &Positions) {
  for (const int64_t At : Positions)
    Witnesses.push_back(&Call.getOperandUse(At));
}

Expected<Function *> outline(ArrayRef<BasicBlock *> Region, const Gate &G) {
  if (CallInst *Only = onlyCallIn(Region); Only && !G.IsOptional && fitsRegisters(*Only)) {
    replace(*Only, passInRegisters(*Only, G));
    return nullptr;
  }
  Function &Owner = *Region.front()->getParent();
  const bool IsRare = any_of(*Region.front(), isRare);
  // LLVM 19 can pack the arguments itself, but crashes if the region has outputs.
  CodeExtractor Extractor(Region, nullptr, /*AggregateArgs=*/false, nullptr, nullptr, nullptr,
                          /*AllowVarArgs=*/false, /*AllowAlloca=*/false, nullptr, G.Kind.str());
  SetVector<Value *> Inputs, Outputs;
  Function *Body = Extractor.extractCodeRegion(CodeExtractorAnalysisCache(Owner), Inputs, Outputs);
  if (!Body)
    return errorAt(Region.front()->front(), "this code cannot be moved into a gate");
  probeStack(*Body);
  if (G.Kind == "leave") // It is a run of calls, which mostly report an error.
    shrink(*Body);
  auto *Call = cast<CallInst>(Body->user_back());
  if (IsRare)
    Call->addFnAttr(Attribute::Cold);
  removeLifetimeMarkers(*Call->getParent());
  if (Body->getReturnType()->isIntegerTy(1))
    Body->addRetAttr(Attribute::ZExt);

  // Closed code could not store an output on the protected stack.
  const bool InRegisters = fitsRegisters(*Call) && (G.Kind != "leave" || Outputs.empty());
  if (G.IsOptional)
    bypassWhenPublic(*Call, Inputs.getArrayRef());
  replace(*Call, InRegisters ? passInRegisters(*Call, G) : passInBlock(*Call, Inputs.size(), G));
  return Body;
}

} // namespace keymoat
