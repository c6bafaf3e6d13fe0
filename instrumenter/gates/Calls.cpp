// Calls: copies of callees, the expansion of indirect calls, variants, guards and hooks.

#include "Gates.h"
#include "Modules.h"

#include "llvm/IR/MDBuilder.h"
#include "llvm/Transforms/Utils/BasicBlockUtils.h"

using namespace llvm;

namespace keymoat {
namespace {

CallInst *callOn(IRBuilder<> &Builder, const RuntimeCall &What, CallBase &Call, Type *Result) {
  const auto &[Function, Operand] = What;
  SmallVector<Value *> Arguments;
  switch (Operand.Kind) {
  case schema::HookOperand::CallArgument:
    Arguments = {Call.getArgOperand(Operand.Position)};
    break;
  case schema::HookOperand::CallResult:
    Arguments = {&Call};
    break;
  case schema::HookOperand::AllArguments:
    Arguments = SmallVector<Value *>(Call.args());
    break;
  case schema::HookOperand::NullPointer:
    Arguments = {ConstantPointerNull::get(Builder.getPtrTy())};
    break;
  }
  return callRuntime(Builder, Function, Result, Arguments);
}

/// The copy's result is as secret as the call's.
CallBase &duplicate(CallBase &Call, Value *Condition, Marks &M, Odds Holds = Odds::Unknown) {
  CallBase &Copy = keymoat::duplicate(Call, Condition, Holds);
  M.Gates[&Copy] = M.Gates.lookup(&Call);
  if (M.Secret.contains(&Call) && !Call.getType()->isVoidTy())
    for (Instruction *Result : {Copy.user_back(), cast<Instruction>(&Copy)}) {
      M.Secret.insert(Result);
      M.Labels[Result] = M.Labels.lookup(&Call);
    }
  return Copy;
}

void setSide(Instruction &I, StringRef Side, Marks &M) {
  M.Open.remove(&I);
  M.Closed.remove(&I);
  if (Side == "open")
    M.Open.insert(&I);
  if (Side == "closed")
    M.Closed.insert(&I);
}

void callVariant(CallBase &Call, const Target &T, Marks &M) {
  const FunctionCallee Variant =
      M.F.getParent()->getOrInsertFunction(T.Variant, Call.getFunctionType());
  if (T.Scopes.empty())
    Call.setCalledFunction(Variant);
  for (const auto &[Domains, Scopes] : T.Scopes) {
    IRBuilder<> Builder(&Call);
    CallBase &InScope =
        duplicate(Call, holdsForAny(Builder, "__keymoat_in_scope", Builder.getInt64(Scopes)), M);
    InScope.setCalledFunction(Variant);
    allocateIn(InScope, Domains, M);
  }
}

void followSources(CallBase &Call, const Step &S, Marks &M) {
  IRBuilder<> Builder(&Call);
  auto Change = [&](Value *Added) {
    return callRuntime(Builder, "__keymoat_change_scopes", Builder.getInt64Ty(),
                       {Builder.getInt64(~S.SourceScope), Added});
  };
  const auto Sources = map_range(S.Sources, [&](int64_t At) -> Value * { return M.F.getArg(At); });
  Value *IsProtected = holdsForAny(Builder, "__keymoat_is_protected", to_vector(Sources));
  Value *Before = Change(
      Builder.CreateSelect(IsProtected, Builder.getInt64(S.SourceScope), Builder.getInt64(0)));
  Builder.SetInsertPoint(Call.getNextNode());
  Change(Builder.CreateAnd(Before, S.SourceScope));
}

void switchArguments(CallBase &Call, const Step &S) {
  IRBuilder<> Builder(&Call);
  for (const auto &[Argument, Scopes] : S.ScopedArguments) {
    Use &Own = Call.getArgOperandUse(Argument.first);
    if (!Own->getType()->isIntegerTy())
      continue;
    Value *InScope = holdsForAny(Builder, "__keymoat_in_scope", Builder.getInt64(Scopes));
    Own =
        Builder.CreateSelect(InScope, ConstantInt::getSigned(Own->getType(), Argument.second), Own);
  }
}

void aim(CallBase &Call, const Step &S, const Target &T, Marks &M) {
  if (T.Callee)
    Call.setCalledOperand(T.SkipsEntry ? T.Callee->Copy : T.Callee->Entry);
  if (!T.Variant.empty())
    callVariant(Call, T, M);

  CallBase *Opened = &Call;
  IRBuilder<> Builder(&Call);
  if (!T.Guards.empty()) {
    const bool Stays = M.IsOnEitherSide && !M.Closed.contains(&Call);
    // Then a gate that is open already would only lead to the same call.
    const bool IsAlike = Stays && T.Before.empty() && T.After.empty();
    Value *Holds = Builder.getFalse();
    for (const RuntimeCall &Guard : T.Guards) {
      Value *Answer = callOn(Builder, Guard, Call, Builder.getInt32Ty());
      const auto Test = IsAlike ? CmpInst::ICMP_SGT : CmpInst::ICMP_NE;
      Holds = Builder.CreateOr(Builder.CreateICmp(Test, Answer, Builder.getInt32(0)), Holds);
    }
    Opened = &duplicate(Call, Holds, M, Odds::Seldom);
    setSide(*Opened, "open", M);
    setSide(Call, Stays ? "either" : "closed", M);
  }

  auto AddHooks = [&](const std::set<RuntimeCall> &Hooks, Instruction *Before) {
    Builder.SetInsertPoint(Before);
    for (const RuntimeCall &Hook : Hooks) {
      CallInst *Added = callOn(Builder, Hook, *Opened, Builder.getVoidTy());
      M.accompany(*Opened, *Added);
      allocateIn(*Added, S.HookLabel, M);
    }
  };
  AddHooks(T.Before, Opened);
  if (!T.After.empty())
    AddHooks(T.After, Opened->getNextNode());
  // This comes last, so that no hook's label gets between it and the call.
  const Label Home = T.Scopes.empty() ? S.HomeLabel : 0;
  allocateIn(*Opened, Home, M);
  if (Opened != &Call)
    allocateIn(Call, Home, M);
}

void lend(CallBase &Call, unsigned BufferAt, unsigned LengthAt) {
  IRBuilder<> Builder(&Call);
  Value *Buffer = Call.getArgOperand(BufferAt);
  Value *Length = Builder.CreateZExtOrTrunc(Call.getArgOperand(LengthAt), Builder.getInt64Ty());
  Value *Copy = callRuntime(Builder, "__keymoat_lend", Builder.getPtrTy(),
                            {Buffer, Length, Call.getCalledOperand()});
  Call.setArgOperand(BufferAt, Copy);
  Builder.SetInsertPoint(Call.getNextNode());
  callRuntime(Builder, "__keymoat_take_back", Builder.getVoidTy(), {Buffer, Copy, Length});
}

/// Whether the call through the pointer already does what `T` asks.
bool fallbackServes(const Target &T, StringRef FallbackSide, const Marks &M) {
  const bool SameCode =
      T.Variant.empty() && (!T.Callee || (T.Callee->Entry == T.Callee->Original && !T.SkipsEntry));
  const bool SameSide = T.Side == FallbackSide || (T.Side == "either" && !M.hasGates());
  return SameCode && SameSide && T.Guards.empty() && T.Before.empty() && T.After.empty();
}

/// The condition on which a call through a pointer reaches one of `Callees`.
Value *reaches(CallBase &Call, ArrayRef<Value *> Callees) {
  IRBuilder<> Builder(&Call);
  SmallVector<Value *> Matches;
  for (Value *Callee : Callees)
    Matches.push_back(Builder.CreateICmpEQ(Call.getCalledOperand(), Callee));
  return Builder.CreateOr(Matches);
}

/// A secret that closed code uses leaves its gate where it is made. So the closed `Call` uses a
/// copy that is made just before it, and the secret stays protected on all other paths.
void releaseArgumentsLate(CallBase &Call, Marks &M) {
  for (Use &Argument : Call.args())
    if (auto *Secret = dyn_cast<Instruction>(Argument); Secret && M.Secret.contains(Secret)) {
      auto *Copy = new FreezeInst(Secret, "", Call.getIterator());
      M.Open.insert(Copy);
      M.Gates[Copy] = {M.Labels.lookup(Secret)};
      Argument = Copy;
    }
}

Error expand(CallBase &Call, const Step &S, const Numbering &Ids, Marks &M) {
  const auto Others = S.Targets.find(0);
  const Target Fallback = Others == S.Targets.end() ? Target{} : Others->second;
  const StringRef FallbackSide = Fallback.Side == "open" ? "open" : "closed";
  const bool ChoiceIsOpen = M.Open.contains(&Call);
  auto BranchOff = [&](ArrayRef<Value *> Callees, const Target &T) {
    BasicBlock *Choice = Call.getParent();
    Instruction *Before = Call.getPrevNode();
    CallBase &Chosen = duplicate(Call, reaches(Call, Callees), M);
    if (Callees.size() == 1)
      Chosen.setCalledOperand(Callees[0]);
    if (ChoiceIsOpen)
      for (Instruction *I = Choice->getTerminator(); I != Before; I = I->getPrevNode())
        M.accompany(Call, *I);
    setSide(Chosen, T.Side, M);
    aim(Chosen, S, T, M);
  };

  // External functions that are treated alike share one call.
  std::map<std::pair<StringRef, std::set<RuntimeCall>>, SmallVector<Value *>> Alike;
  for (const auto &[Number, T] : S.Targets) {
    if (Number == 0 || (Fallback.Loans.empty() && fallbackServes(T, FallbackSide, M)))
      continue;
    // A function of libc may have been named in another unit.
    auto *Known = Ids.find<Function>(Number);
    Value *Callee = M.F.getParent()
                        ->getOrInsertFunction(Known->getName(), Known->getFunctionType())
                        .getCallee();
    if (T.Callee || !T.Variant.empty() || !T.Before.empty() || !T.After.empty())
      BranchOff(Callee, T);
    else
      Alike[{T.Side, T.Guards}].push_back(Callee);
  }
  for (const auto &[Treatment, Callees] : Alike) {
    Target Shared;
    std::tie(Shared.Side, Shared.Guards) = Treatment;
    BranchOff(Callees, Shared);
  }

  setSide(Call, FallbackSide, M);
  if (FallbackSide == "closed")
    releaseArgumentsLate(Call, M);
  for (const auto &[Buffer, Length] : Fallback.Loans)
    if (Call.getArgOperand(Length)->getType()->isIntegerTy())
      lend(Call, Buffer, Length);
  if (Fallback.OutsideGuard.isNever() && Fallback.Side != "either")
    return Error::success();
  if (Fallback.Side != "either")
    setSide(duplicate(Call, targetIsNear(Call), M, Odds::Mostly), FallbackSide, M);
  setSide(Call, "either", M);
  M.Secret.remove(&Call);
  M.Optional.remove(&Call);
  M.Gates.erase(&Call);
  // The CPU cannot foresee a jump that many calls share. A hint has named these functions as hot.
  if (Fallback.Side == "either" && M.IsOnEitherSide && !M.IsGated)
    duplicate(Call, targetIsAdmitted(Call), Odds::Mostly);
  Expected<CallInst *> Tested = dispatch(Call, Fallback);
  if (Tested && Fallback.Side != "either")
    setSide(**Tested, FallbackSide, M);
  return Tested.takeError();
}

} // namespace

static MDNode *weightsOf(Odds Holds, LLVMContext &Context) {
  MDBuilder Weights(Context);
  if (Holds == Odds::Unknown)
    return nullptr;
  return Holds == Odds::Mostly ? Weights.createLikelyBranchWeights()
                               : Weights.createUnlikelyBranchWeights();
}

CallBase &duplicate(CallBase &Call, Value *Condition, Odds Holds) {
  Instruction *Then = nullptr, *Else = nullptr;
  SplitBlockAndInsertIfThenElse(Condition, &Call, &Then, &Else,
                                weightsOf(Holds, Call.getContext()));
  BasicBlock *Join = Call.getParent();
  auto *Copy = cast<CallBase>(Call.clone());
  Copy->insertBefore(Then->getIterator());
  Call.moveBefore(*Else->getParent(), Else->getIterator());
  if (!Call.getType()->isVoidTy()) {
    PHINode *Result = PHINode::Create(Call.getType(), 2, "", Join->begin());
    Call.replaceAllUsesWith(Result);
    Result->addIncoming(Copy, Copy->getParent());
    Result->addIncoming(&Call, Call.getParent());
  }
  return *Copy;
}

Error redirectCall(CallBase &Call, const Step &S, const Numbering &Ids, Marks &M) {
  if (goesThroughPointer(Call))
    return expand(Call, S, Ids, M);
  switchArguments(Call, S);
  if (!S.Sources.empty())
    followSources(Call, S, M);
  for (const Target &T : make_second_range(S.Targets))
    aim(Call, S, T, M);
  return Error::success();
}

} // namespace keymoat
