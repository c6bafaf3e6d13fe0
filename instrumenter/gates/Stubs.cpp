// Small functions that all calls of one kind share. Each hands on by a jump. What needs a frame is
// in a second one, so that the common case sets up none.

#include "Gates.h"

#include "runtime/layout.h"

using namespace llvm;

namespace keymoat {

IRBuilder<> startStub(const Twine &Name, FunctionType *Type, Function &Caller) {
  Function *Stub = Function::Create(Type, GlobalValue::InternalLinkage, Name, Caller.getParent());
  for (const Attribute Each : Caller.getAttributes().getFnAttrs())
    if (Each.isStringAttribute() || Each.hasAttribute(Attribute::UWTable))
      Stub->addFnAttr(Each);
  shrink(*Stub);
  return IRBuilder<>(BasicBlock::Create(Caller.getContext(), "", Stub));
}

void returnResult(IRBuilder<> &Builder, CallBase &Call) {
  Call.getType()->isVoidTy() ? Builder.CreateRetVoid() : Builder.CreateRet(&Call);
}

/// The optimiser would take the first parameter of an internal function out of its register.
static Function &keepRegisters(IRBuilder<> &Builder) {
  Function &Stub = *Builder.GetInsertBlock()->getParent();
  Stub.setLinkage(GlobalValue::LinkOnceODRLinkage);
  Stub.setVisibility(GlobalValue::HiddenVisibility);
  Stub.addParamAttr(0, Attribute::Nest);
  return Stub;
}

static void handOn(IRBuilder<> &Builder, Value *Next, Value *Callee) {
  Function &Stub = *Builder.GetInsertBlock()->getParent();
  SmallVector<Value *> Arguments(make_pointer_range(Stub.args()));
  Arguments[0] = Callee;
  CallInst *Call = Builder.CreateCall(Stub.getFunctionType(), Next, Arguments);
  Call->addParamAttr(0, Attribute::Nest);
  returnResult(Builder, *Call);
}

static Function &widenAndEnter(IRBuilder<> &&Builder, Value *Entry, ArrayRef<unsigned> Witnesses) {
  Function &Stub = keepRegisters(Builder);
  Value *Callee = Stub.getArg(0);
  Value *Own = Builder.CreateAnd(Builder.CreatePtrToInt(Callee, Builder.getInt64Ty()),
                                 UINT64_MAX << LABEL_SHIFT);
  Value *Wider = Own;
  for (const unsigned At : Witnesses)
    Wider = callRuntime(Builder, "__keymoat_widen", Own->getType(), {Wider, Stub.getArg(At)});
  handOn(Builder, Entry, Builder.CreatePtrAdd(Callee, Builder.CreateSub(Wider, Own)));
  return Stub;
}

Function *wideningStub(Value *Entry, FunctionType *Type, ArrayRef<unsigned> Witnesses,
                       Function &Caller) {
  Module &M = *Caller.getParent();
  std::string Name;
  raw_string_ostream Out(Name);
  Out << "keymoat.widen." << *Type->getReturnType() << '.';
  for (auto *Each : Type->params())
    Out << (Each->isPointerTy() ? 'p' : 'i');
  for (const unsigned At : Witnesses)
    Out << At;
  if (Function *Known = M.getFunction(Name))
    return Known;

  Function &Rest = widenAndEnter(startStub(Name + ".rest", Type, Caller), Entry, Witnesses);
  IRBuilder<> Builder = startStub(Name, Type, Caller);
  Function &Stub = keepRegisters(Builder);
  BasicBlock *Widen = BasicBlock::Create(M.getContext(), "", &Stub);
  for (const unsigned At : Witnesses) {
    BasicBlock *Next = BasicBlock::Create(M.getContext(), "", &Stub);
    Builder.CreateCondBr(liesInSpan(Builder, Stub.getArg(At)), Widen, Next);
    Builder.SetInsertPoint(Next);
  }
  handOn(Builder, Entry, Stub.getArg(0));
  Builder.SetInsertPoint(Widen);
  handOn(Builder, &Rest, Stub.getArg(0));
  return &Stub;
}

} // namespace keymoat
