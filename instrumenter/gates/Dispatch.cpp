// Calls through a pointer whose side depends on the code that it points to. The tests stand in a
// function that all calls of one kind share; Calls.cpp puts the first one before some calls too.

#include "Gates.h"
#include "Modules.h"

#include "llvm/Support/MD5.h"

using namespace llvm;

namespace keymoat {
namespace {

Constant *linkerSymbol(Module &M, const Twine &Name) {
  auto *Symbol =
      cast<GlobalValue>(M.getOrInsertGlobal(Name.str(), Type::getInt8Ty(M.getContext())));
  Symbol->setLinkage(GlobalValue::ExternalWeakLinkage);
  Symbol->setVisibility(GlobalValue::HiddenVisibility);
  return Symbol;
}

Constant *firstConstant(Module &M) {
  if (GlobalVariable *Known = M.getNamedGlobal(UnitStart))
    return Known;
  return IRBuilder<>(M.getContext()).CreateGlobalString("", UnitStart, 0, &M);
}

Value *targetLiesIn(CallBase &Call, Value *Start, Value *End) {
  IRBuilder<> Builder(&Call);
  return Builder.CreateAnd(Builder.CreateICmpUGE(Call.getCalledOperand(), Start),
                           Builder.CreateICmpULT(Call.getCalledOperand(), End));
}

/// Outside code runs open throughout, because it may pass its own locals back in. The caller has
/// tested for its own unit already.
Error openForOutsideCode(CallBase &Call, const Target &Others) {
  const std::set<int64_t> &Positions = Others.OutsideGuard.Positions;
  IRBuilder<> Builder(&Call);
  Value *Holds = holdsForAny(Builder, "__keymoat_is_outside", Call.getCalledOperand());
  if (Others.OutsideGuard.Always)
    return outline(duplicate(Call, Holds).getParent(), {"stay_open", Others.OutsideLabel})
        .takeError();

  const auto Arguments = map_range(Positions, [&](int64_t At) { return Call.getArgOperand(At); });
  Value *IsNeeded = holdsForAny(Builder, "__keymoat_is_protected", to_vector(Arguments));
  CallBase &Opened = duplicate(Call, Builder.CreateAnd(Holds, IsNeeded));
  Gate G{"stay_open"};
  G.addArguments(Opened, Positions);
  return outline(Opened.getParent(), G).takeError();
}

/// The same for all calls that can share their tests.
std::string kindOf(const CallBase &Call, const FunctionType &Type, const Target &Others) {
  std::string Kind;
  raw_string_ostream Out(Kind);
  Out << Type << *Call.getFunctionType() << Call.getCallingConv() << Others.Side;
  Call.getAttributes().print(Out);
  Out << Others.OutsideGuard.Always;
  for (const int64_t Position : Others.OutsideGuard.Positions)
    Out << ',' << Position;
  for (const Use &Extra : make_range(Call.arg_end(), Call.data_operands_end()))
    Out << *Extra;
  return std::to_string(MD5Hash(Kind));
}

/// Replaces `Call` by one of a stub, in which `AddTests` surrounds the same call.
Expected<CallInst *> moveToStub(CallBase &Call, const Target &Others, StringRef Job,
                                function_ref<Error(CallBase &, const Target &)> AddTests) {
  SmallVector<Value *> Arguments(Call.args());
  Arguments.push_back(Call.getCalledOperand());
  const auto Types = to_vector(map_range(Arguments, [](Value *V) { return V->getType(); }));
  auto *Type = FunctionType::get(Call.getType(), Types, false);
  const std::string Name = ("keymoat." + Job + "." + kindOf(Call, *Type, Others)).str();

  Function *Stub = Call.getModule()->getFunction(Name);
  if (!Stub) {
    IRBuilder<> Builder = startStub(Name, Type, *Call.getFunction());
    Stub = Builder.GetInsertBlock()->getParent();
    auto *Inner = Builder.Insert(cast<CallBase>(Call.clone()));
    Inner->dropUnknownNonDebugMetadata();
    Inner->setDebugLoc({});
    for (Use &Argument : Inner->args())
      Argument.set(Stub->getArg(Argument.getOperandNo()));
    Inner->setCalledOperand(Stub->getArg(Call.arg_size()));
    returnResult(Builder, *Inner);
    if (Error Failure = AddTests(*Inner, Others))
      return Failure;
  }
  CallInst *Tested = IRBuilder<>(&Call).CreateCall(Stub, Arguments);
  Call.replaceAllUsesWith(Tested);
  Call.eraseFromParent();
  return Tested;
}

Error leave(CallBase &Call) { return outline(Call.getParent(), {"leave"}).takeError(); }

Error openOrLeave(CallBase &Call, const Target &Others) {
  if (Error Failure = openForOutsideCode(Call, Others))
    return Failure;
  return leave(Call);
}

Error stayOnSide(CallBase &Call, const Target &Others) {
  duplicate(Call, targetIsAdmitted(Call), Odds::Mostly);
  if (Others.OutsideGuard.isNever())
    return leave(Call);
  if (Error Failure = leave(duplicate(Call, targetIsNear(Call))))
    return Failure;
  return moveToStub(Call, Others, "far", openOrLeave).takeError();
}

} // namespace

Value *targetIsAdmitted(CallBase &Call) {
  Module &M = *Call.getModule();
  return targetLiesIn(Call, linkerSymbol(M, "__start_" + EntriesSection),
                      linkerSymbol(M, "__stop_" + EntriesSection));
}

void admitOpenCallers(Function &F) {
  if (!F.hasSection() && F.hasAddressTaken())
    F.setSection(EntriesSection);
}

// The linker puts a unit's code between its constants and its dynamic section. Under any other
// layout, this is only false too often.
Value *targetIsNear(CallBase &Call) {
  return targetLiesIn(Call, firstConstant(*Call.getModule()),
                      linkerSymbol(*Call.getModule(), UnitEnd));
}

Expected<CallInst *> dispatch(CallBase &Call, const Target &Others) {
  return moveToStub(Call, Others, "dispatch",
                    Others.Side == "either" ? stayOnSide : openForOutsideCode);
}

} // namespace keymoat
