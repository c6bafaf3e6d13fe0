// Labels are numbered by the process, which may have other hardened units. So a unit has a variable
// for each of its own, and its constructor fills them in.

#include "Runtime.h"

#include "runtime/layout.h"

#include "llvm/ADT/StringExtras.h"

using namespace llvm;

namespace keymoat {

constexpr StringRef Prefix = "keymoat.label.";

static Constant *variableFor(Module &M, Label Domains) {
  const std::string Name = (Prefix + Twine(Domains)).str();
  Constant *Zero = ConstantInt::get(Type::getInt64Ty(M.getContext()), 0);
  return M.getOrInsertGlobal(Name, Zero->getType(), [&] {
    return new GlobalVariable(M, Zero->getType(), false, GlobalValue::InternalLinkage, Zero, Name);
  });
}

/// A guard has usually asked the same question, and the optimiser reuses its answer.
static Value *labelAt(IRBuilder<> &Builder, Value *Pointer) {
  Value *Entry = callRuntime(Builder, "__keymoat_is_protected", Builder.getInt32Ty(), Pointer);
  Value *One = Builder.getInt32(1);
  Value *Number =
      Builder.CreateSub(Builder.CreateBinaryIntrinsic(Intrinsic::smax, Entry, One), One);
  return Builder.CreateShl(Builder.CreateZExt(Number, Builder.getInt64Ty()), LABEL_SHIFT);
}

Value *labelOf(IRBuilder<> &Builder, Label Domains, ArrayRef<Value *> Witnesses) {
  Module &M = *Builder.GetInsertBlock()->getModule();
  Value *Found = Builder.getInt64(0);
  if (Domains)
    Found = Builder.CreateLoad(Found->getType(), variableFor(M, Domains));
  for (Value *Witness : Witnesses)
    Found = isa<Constant>(Found)
                ? labelAt(Builder, Witness)
                : callRuntime(Builder, "__keymoat_widen", Found->getType(), {Found, Witness});
  return Found;
}

void allocateIn(CallBase &Call, Label Domains, Marks &M) {
  if (!Domains)
    return;
  IRBuilder<> Builder(Call.getContext());
  auto *Variable = cast<GlobalVariable>(
      Call.getModule()->getOrInsertGlobal("__keymoat_new_label", Builder.getInt64Ty()));
  Variable->setThreadLocalMode(GlobalValue::InitialExecTLSModel);
  auto Set = [&](Instruction &Before, Label Wanted) {
    const Instruction *Earlier = Before.getPrevNode();
    Builder.SetInsertPoint(&Before);
    Builder.CreateStore(labelOf(Builder, Wanted), Builder.CreateThreadLocalAddress(Variable));
    for (Instruction *I = Before.getPrevNode(); I != Earlier; I = I->getPrevNode())
      M.accompany(Call, *I);
  };
  Set(Call, Domains);
  Set(*Call.getNextNode(), 0);
}

void addLabels(IRBuilder<> &Builder, const Plan &P) {
  Module &M = *Builder.GetInsertBlock()->getModule();
  std::set<Label> Used = P.Labels;
  for (const GlobalVariable &G : M.globals())
    if (StringRef Name = G.getName(); Name.consume_front(Prefix))
      Used.insert(std::stoll(Name.str()));
  if (Used.empty())
    return;
  Value *Names = Builder.CreateGlobalString(join(make_second_range(P.Domains), " ") + " ");
  for (const Label Each : Used)
    Builder.CreateStore(callRuntime(Builder, "__keymoat_add_label", Builder.getInt64Ty(),
                                    {Names, Builder.getInt32(Each)}),
                        variableFor(M, Each));
}

} // namespace keymoat
