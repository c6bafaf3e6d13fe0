// Calls from coded code to plain code, through runtime/coded/crossings.inc. A crossing takes up to
// six integers. Any other call moves to a plain stub, and its arguments wait in a plain block.

#include "Coding.h"
#include "Modules.h"
#include "gates/Gates.h"

#include "runtime/layout.h"

#include "llvm/ADT/StringSwitch.h"

using namespace llvm;

namespace keymoat {
namespace {

constexpr unsigned Registers = 6, AsItLies = 1;

bool fitsRegister(Type *T) {
  return T->isPointerTy() || (T->isIntegerTy() && T->getIntegerBitWidth() <= 64);
}

bool fitsRegisters(const CallBase &Call) {
  return !Call.isInlineAsm() && !Call.getIntrinsicID() && Call.arg_size() <= Registers &&
         !Call.hasByValArgument() && (Call.getType()->isVoidTy() || fitsRegister(Call.getType())) &&
         all_of(Call.args(), [](Value *Each) { return fitsRegister(Each->getType()); });
}

Constant *nameOf(CallBase &Call) {
  const StringRef Name = Call.isInlineAsm()         ? "inline assembly"
                         : goesThroughPointer(Call) ? "outside code through a pointer"
                                                    : Call.getCalledOperand()->getName();
  const std::string Variable = ("keymoat.name." + Name).str();
  if (GlobalVariable *Known = Call.getModule()->getNamedGlobal(Variable))
    return Known;
  return IRBuilder<>(&Call).CreateGlobalString(Name, Variable);
}

const schema::PlanStaging *stagingAt(const OutsideCall &How, unsigned At) {
  const auto Found = How.Arguments.find(At);
  return Found == How.Arguments.end() ? nullptr : &Found->second;
}

unsigned useOf(const CallBase &Call, const OutsideCall &How, unsigned At) {
  if (At >= Call.arg_size() || !Call.getArgOperand(At)->getType()->isPointerTy() ||
      isa<ConstantPointerNull>(Call.getArgOperand(At)))
    return USE_IGNORES;
  const schema::PlanStaging *Row = stagingAt(How, At);
  return StringSwitch<unsigned>(Row ? Row->use : "")
      .Case("ignores", USE_IGNORES)
      .Case("reads", USE_READS)
      .Case("updates", USE_UPDATES)
      .Case("fills", USE_FILLS)
      .Case("receives", USE_RECEIVES)
      .Case("prints", USE_PRINTS)
      .Case("keeps", USE_KEEPS)
      .Case("ends", USE_ENDS)
      .Default(How.IsRuntime ? USE_IGNORES : USE_UNKNOWN);
}

/// A `struct description` of runtime/coded/staging.c. Null if there is nothing to do.
Constant *describe(CallBase &Call, const OutsideCall &How) {
  IRBuilder<> Builder(&Call);
  SmallVector<Constant *> Fields{nameOf(Call), Builder.getInt32(How.TakesSecretValues)};
  bool IsNeeded = How.TakesSecretValues;
  for (unsigned At = 0; At < Registers; At++) {
    const schema::PlanStaging *Row = stagingAt(How, At);
    const unsigned Measure = StringSwitch<unsigned>(Row ? Row->measure : "")
                                 .Case("argument", MEASURE_ARGUMENT)
                                 .Case("items", MEASURE_ITEMS)
                                 .Case("text", MEASURE_TEXT)
                                 .Default(MEASURE_BYTES);
    IsNeeded |= useOf(Call, How, At) != USE_IGNORES;
    Fields.push_back(
        ConstantStruct::getAnon({Builder.getInt8(useOf(Call, How, At)), Builder.getInt8(Measure),
                                 Builder.getInt32(Row ? Row->amount : 0)}));
  }
  if (!IsNeeded)
    return nullptr;
  Constant *Content = ConstantStruct::getAnon(Fields);
  auto *Description = new GlobalVariable(*Call.getModule(), Content->getType(), /*isConstant=*/true,
                                         GlobalValue::PrivateLinkage, Content, "keymoat.staging");
  Description->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  return Description;
}

/// No bit of a register is left as it was, since that could be of a secret.
SmallVector<Value *> inRegisters(IRBuilder<> &Builder, CallBase &Call) {
  SmallVector<Value *> Words(Registers, Builder.getInt64(0));
  for (const Use &Each : Call.args()) {
    const unsigned At = Each.getOperandNo();
    Words[At] = Each->getType()->isPointerTy()
                    ? Builder.CreatePtrToInt(Each, Builder.getInt64Ty())
                    : Builder.CreateIntCast(Each, Builder.getInt64Ty(),
                                            !Call.paramHasAttr(At, Attribute::ZExt));
  }
  return Words;
}

CallInst *cross(IRBuilder<> &Builder, StringRef Crossing, Value *Target, ArrayRef<Value *> Words) {
  SmallVector<Value *> Arguments(Words);
  Arguments.push_back(Target);
  CallInst *Call = callRuntime(Builder, Crossing, Builder.getInt64Ty(), Arguments);
  Call->addParamAttr(Registers, Attribute::Nest);
  cast<Function>(Call->getCalledOperand())->setVisibility(GlobalValue::HiddenVisibility);
  return Call;
}

void callInRegisters(CallBase &Call, const OutsideCall *How, bool IsBrief, Support Find) {
  IRBuilder<> Builder(&Call);
  SmallVector<Value *> Words = inRegisters(Builder, Call);
  Value *Target = Call.getCalledOperand();
  CallInst *Crossed = nullptr;
  if (Call.hasFnAttr(Attribute::ReturnsTwice)) {
    auto *Frame = new AllocaInst(ArrayType::get(Builder.getInt64Ty(), 8), 0, "",
                                 Call.getFunction()->getEntryBlock().begin());
    Words.back() = Builder.CreatePtrToInt(Frame, Builder.getInt64Ty());
    Crossed = cross(Builder, "keymoat_cross_out_twice", Target, Words);
    Crossed->addFnAttr(Attribute::ReturnsTwice);
  } else if (Constant *Description = How && !IsBrief ? describe(Call, *How) : nullptr) {
    Words.append({Target, Description});
    Crossed = Builder.CreateCall(&Find("call_outside"), Words);
  } else {
    Crossed =
        cross(Builder, IsBrief ? "keymoat_cross_out_briefly" : "keymoat_cross_out", Target, Words);
  }
  if (Call.hasFnAttr(Attribute::Cold))
    Crossed->addFnAttr(Attribute::Cold);
  if (Call.getType()->isPointerTy())
    Call.replaceAllUsesWith(Builder.CreateIntToPtr(Crossed, Call.getType()));
  else if (!Call.getType()->isVoidTy())
    Call.replaceAllUsesWith(Builder.CreateTrunc(Crossed, Call.getType()));
  Call.eraseFromParent();
}

void callThroughStub(CallBase &Call, const OutsideCall *How, Support Find) {
  IRBuilder<> Builder(&Call);
  for (const Use &Each : Call.args())
    if (How && useOf(Call, *How, Each.getOperandNo()) != USE_IGNORES && !isa<Constant>(Each) &&
        !Call.isByValArgument(Each.getOperandNo()))
      Builder.CreateCall(&Find("expect_plain"), {nameOf(Call), Each});

  auto IsCopied = [&](const Use &Each) {
    return Call.isArgOperand(&Each) && Call.isByValArgument(Each.getOperandNo());
  };
  SmallVector<Use *> Passed;
  SmallVector<Type *> Fields;
  for (Use &Each : Call.operands())
    if (IsCopied(Each) || !isa<Constant, InlineAsm>(Each)) {
      Passed.push_back(&Each);
      Fields.push_back(IsCopied(Each) ? Call.getParamByValType(Each.getOperandNo())
                                      : Each->getType());
    }
  const bool HasResult = !Call.getType()->isVoidTy();
  Fields.push_back(HasResult ? Call.getType() : Builder.getInt8Ty());
  StructType *Layout = StructType::get(Call.getContext(), Fields);
  Value *Block = new AllocaInst(Layout, 0, "", Call.getFunction()->getEntryBlock().begin());
  Value *Plain = Builder.CreateAddrSpaceCast(Block, Builder.getPtrTy(AsItLies));

  IRBuilder<> Inside =
      startStub("keymoat.plain", FunctionType::get(Builder.getVoidTy(), Builder.getPtrTy(), false),
                *Call.getFunction());
  Function *Stub = Inside.GetInsertBlock()->getParent();
  Stub->removeFnAttr(CodedAttribute);
  auto *Inner = cast<CallBase>(Call.clone());
  for (const auto &[At, Each] : enumerate(Passed)) {
    Value *Given = IsCopied(*Each) ? Builder.CreateLoad(Fields[At], *Each) : Each->get();
    Builder.CreateStore(Given, Builder.CreateStructGEP(Layout, Plain, At), /*isVolatile=*/true);
    Value *Field = Inside.CreateStructGEP(Layout, Stub->getArg(0), At);
    Inner->setOperand(Each->getOperandNo(),
                      IsCopied(*Each) ? Field : Inside.CreateLoad(Fields[At], Field));
  }
  Inside.Insert(Inner)->setDebugLoc({});
  Inner->dropUnknownNonDebugMetadata();
  if (HasResult)
    Inside.CreateStore(Inner, Inside.CreateStructGEP(Layout, Stub->getArg(0), Passed.size()));
  Inside.CreateRetVoid();

  SmallVector<Value *> Words(Registers, Builder.getInt64(0));
  Words[0] = Builder.CreatePtrToInt(Block, Builder.getInt64Ty());
  cross(Builder, "keymoat_cross_out", Stub, Words);
  if (HasResult)
    Call.replaceAllUsesWith(
        Builder.CreateLoad(Call.getType(), Builder.CreateStructGEP(Layout, Plain, Passed.size()),
                           /*isVolatile=*/true));
  // A version may have had a secret computed.
  Builder.CreateStore(Constant::getNullValue(Fields.back()),
                      Builder.CreateStructGEP(Layout, Plain, Passed.size()), /*isVolatile=*/true);
  Call.eraseFromParent();
}

} // namespace

void callPlainly(CallBase &Call, const OutsideCall *How, bool IsBrief, Support Find) {
  if (fitsRegisters(Call))
    callInRegisters(Call, How, IsBrief, Find);
  else
    callThroughStub(Call, How, Find);
}

} // namespace keymoat
