#include "Runtime.h"

#include "runtime/layout.h"

using namespace llvm;

namespace keymoat {

/// Those that abi.h marks with KEYMOAT_QUESTION.
static bool isQuestion(StringRef Name) {
  return Name.consume_front("__keymoat_") &&
         is_contained({"is_protected", "is_outside", "shadow", "widen"}, Name);
}

CallInst *callRuntime(IRBuilder<> &Builder, const Twine &Name, Type *Result,
                      ArrayRef<Value *> Arguments) {
  const auto Types = to_vector(map_range(Arguments, [](Value *V) { return V->getType(); }));
  Module &M = *Builder.GetInsertBlock()->getModule();
  CallInst *Call = Builder.CreateCall(
      M.getOrInsertFunction(Name.str(), FunctionType::get(Result, Types, false)), Arguments);
  if (Function *Callee = Call->getCalledFunction(); Callee && isQuestion(Callee->getName())) {
    Call->setCallingConv(CallingConv::PreserveMost);
    Callee->setCallingConv(CallingConv::PreserveMost);
    Callee->setDoesNotAccessMemory();
    for (const auto Trait : {Attribute::NoUnwind, Attribute::WillReturn})
      Callee->addFnAttr(Trait);
  }
  return Call;
}

void callRuntimeDirectly(Module &M) {
  for (Function &F : M)
    if (F.isDeclaration() && F.getName().starts_with("__keymoat_"))
      F.addFnAttr(Attribute::NonLazyBind);
}

Value *loadFromRuntime(IRBuilder<> &Builder, StringRef Variable, unsigned Offset) {
  Type *Word = Builder.getInt64Ty();
  Value *Start = Builder.GetInsertBlock()->getModule()->getOrInsertGlobal(Variable, Word);
  LoadInst *Load = Builder.CreateLoad(Word, Builder.CreatePtrAdd(Start, Builder.getInt64(Offset)));
  Load->setAtomic(AtomicOrdering::Acquire);
  return Load;
}

Value *liesInSpan(IRBuilder<> &Builder, Value *Pointer) {
  Value *Address = Builder.CreatePtrToInt(Pointer, Builder.getInt64Ty());
  Value *Start = loadFromRuntime(Builder, "__keymoat_protected_span", SPAN_START);
  Value *End = loadFromRuntime(Builder, "__keymoat_protected_span", SPAN_END);
  Value *IsNotBelow = Builder.CreateICmpUGE(Address, Start);
  return Builder.CreateAnd(IsNotBelow, Builder.CreateICmpULE(Address, End));
}

Value *holdsForAny(IRBuilder<> &Builder, StringRef Test, ArrayRef<Value *> Values) {
  Value *Holds = Builder.getInt32(0);
  for (Value *Each : Values)
    Holds = Builder.CreateOr(callRuntime(Builder, Test, Builder.getInt32Ty(), Each), Holds);
  return Builder.CreateIsNotNull(Holds);
}

Value *anyIsClosed(IRBuilder<> &Builder, ArrayRef<Value *> Pointers) {
  Value *Holds = Builder.getFalse();
  for (Value *Each : Pointers) {
    Value *Answer = callRuntime(Builder, "__keymoat_is_protected", Builder.getInt32Ty(), Each);
    Holds = Builder.CreateOr(Builder.CreateICmpSGT(Answer, Builder.getInt32(0)), Holds);
  }
  return Holds;
}

} // namespace keymoat
