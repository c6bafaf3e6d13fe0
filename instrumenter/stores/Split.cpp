// Splits a unit into plain and coded functions. The copies start at the bodies of the gates and
// follow the calls from there. No call leads from one kind to the other but through a crossing, so
// the optimiser cannot mix them.

#include "Coding.h"
#include "Modules.h"
#include "gates/Gates.h"

#include "runtime/layout.h"

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Utils/Cloning.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace keymoat {
namespace {

bool entersGate(StringRef Name) {
  return Name == "__keymoat_enter" || Name == "__keymoat_stay_open" ||
         Name == "__keymoat_use_copier";
}

/// As the rules know it.
StringRef nameOf(const Function &F) {
  return F.hasFnAttribute(BoundAttribute) ? F.getFnAttribute(BoundAttribute).getValueAsString()
                                          : GlobalValue::dropLLVMManglingEscape(F.getName());
}

Function *calleeOf(const CallBase &Call) {
  return dyn_cast<Function>(Call.getCalledOperand()->stripPointerCastsAndAliases());
}

/// The compiler would call the loader for its address.
bool needsLoader(const IntrinsicInst &Call) {
  if (Call.getIntrinsicID() != Intrinsic::threadlocal_address)
    return false;
  const auto *Variable = dyn_cast<GlobalValue>(Call.getArgOperand(0));
  return Call.getModule()->getPIELevel() == PIELevel::Default && Variable &&
         Variable->getThreadLocalMode() < GlobalValue::InitialExecTLSModel;
}

void makeCoded(Function &Copy) {
  Copy.setLinkage(GlobalValue::InternalLinkage);
  Copy.setSection("");
  Copy.setPersonalityFn(nullptr);
  Copy.removeFnAttr(EntryAttribute);
  Copy.removeFnAttr(Attribute::Memory);
  if (Copy.hasMinSize()) // That would load a constant by a push and a pop.
    for (const auto Trait : {Attribute::MinSize, Attribute::OptimizeForSize})
      Copy.removeFnAttr(Trait);
  Copy.addFnAttr(CodedAttribute);
  Copy.addFnAttr("no-builtins"); // Or the optimiser would bring in calls of libc.
  // The code generator does not know these registers.
  const StringRef Features = Copy.getFnAttribute("target-features").getValueAsString();
  Copy.addFnAttr(
      "target-features",
      (Features + (Features.empty() ? "" : ",") + "-avx512f,-egpr,-push2pop2,-ppx").str());
  probeStack(Copy);
  takeArgumentsAsCoded(Copy);
}

class Splitter {
public:
  Splitter(Module &M, const Coding &C, bool Borrows) : M(M), C(C), Borrows(Borrows) {
    for (Function &F : M)
      if (F.isDeclarationForLinker() && F.hasAddressTaken() && C.Calls.contains(nameOf(F)))
        PointedTo.push_back(&F);
  }

  Error split(ArrayRef<Function *> Entries) {
    SmallVector<CallBase *> Gates;
    SmallVector<GlobalValue *> Primitives;
    for (Function *F : to_vector(make_pointer_range(M)))
      if (entersGate(F->getName()))
        for (User *Each : F->users())
          Gates.push_back(cast<CallBase>(Each));
      else if (F->getName().starts_with(PrimitivePrefix))
        Primitives.push_back(&copyOf(*F));
    for (CallBase *Gate : Gates)
      crossingTo(*cast<Function>(Gate->getArgOperand(0)));
    for (Function *F : Entries)
      copyOf(*F);
    while (!Pending.empty())
      if (Error Failure = fill(*Pending.pop_back_val()))
        return Failure;

    for (CallBase *Gate : Gates)
      Gate->setArgOperand(0, crossingTo(*cast<Function>(Gate->getArgOperand(0))));
    for (Function *F : Entries)
      advertise(*F);
    appendToCompilerUsed(M, Primitives);
    return Error::success();
  }

private:
  Function &copyOf(Function &F) {
    Function *&Copy = Copies[&F];
    if (!Copy) {
      Copy = Function::Create(codedType(F.getFunctionType()), GlobalValue::InternalLinkage,
                              F.getName() + CodedSuffix, M);
      Copy->setCallingConv(F.getCallingConv());
      Pending.push_back(&F);
    }
    return *Copy;
  }

  /// What a gate calls in place of `Body`.
  Function *crossingTo(Function &Body) {
    if (Function *Known = Crossings.lookup(&Body))
      return Known;
    IRBuilder<> Builder = startStub(Body.getName() + ".cross", Body.getFunctionType(), Body);
    Function *Stub = Builder.GetInsertBlock()->getParent();
    CallInst *Call = callRuntime(Builder, "keymoat_cross_in", Builder.getInt32Ty(),
                                 {Stub->getArg(0), &copyOf(Body)});
    Call->getCalledFunction()->setVisibility(GlobalValue::HiddenVisibility);
    Builder.CreateRet(Call);
    return Crossings[&Body] = Stub;
  }

  /// Coded code that has a pointer to `F` finds its copy by this.
  void advertise(Function &F) {
    IRBuilder<> Builder(M.getContext());
    auto AddressOf = [&](Function &Each) {
      return ConstantExpr::getPtrToInt(
          &Each == &F && !F.hasLocalLinkage()
              ? static_cast<Constant *>(GlobalAlias::create(GlobalValue::PrivateLinkage, "", &F))
              : &Each,
          Builder.getInt64Ty());
    };
    Constant *Distance = ConstantExpr::getTrunc(
        ConstantExpr::getSub(AddressOf(copyOf(F)), AddressOf(F)), Builder.getInt32Ty());
    if (!F.hasPrefixData() && !F.hasMetadata(LLVMContext::MD_func_sanitize))
      F.setPrefixData(
          ConstantStruct::getAnon({Builder.getInt64(COPY_MARK), Distance, Builder.getInt32(0)}));
  }

  Error fill(Function &F) {
    Function &Copy = copyOf(F);
    ValueToValueMapTy Values;
    for (Argument &Each : F.args())
      Values[&Each] = Copy.getArg(Each.getArgNo());
    SmallVector<ReturnInst *> Returns;
    CloneFunctionInto(&Copy, &F, Values, CloneFunctionChangeType::LocalChangesOnly, Returns);
    makeCoded(Copy);
    for (Instruction *I : to_vector(make_pointer_range(instructions(Copy)))) {
      if (isa<InvokeInst>(I))
        return errorAt(*I, "the cleanups of a masked or encrypted function cannot run if it "
                           "unwinds; compile without -fexceptions");
      if (isa<IndirectBrInst, CallBrInst>(I))
        return errorAt(*I, "a computed goto or an 'asm goto' cannot be masked or encrypted");
      if (auto *Call = dyn_cast<CallInst>(I))
        if (Error Failure = redirect(*Call))
          return Failure;
    }
    return Error::success();
  }

  Function &support(StringRef Name) {
    return copyOf(*M.getFunction(("keymoat_support_" + Name).str()));
  }

  Error redirect(CallInst &Call) {
    Function *Callee = calleeOf(Call);
    const bool IsOwn = Call.getFunction()->hasFnAttribute(OwnAttribute);
    if (auto *Intrinsic = dyn_cast<IntrinsicInst>(&Call))
      return adapt(*Intrinsic);
    if (const auto *Assembly = dyn_cast<InlineAsm>(Call.getCalledOperand())) {
      if (!IsOwn && !isBarrier(*Assembly))
        cross(Call, &Unknown);
      return Error::success();
    }
    if (!Callee)
      return followPointer(Call);
    const StringRef Name = Callee->getName();
    if (Name == "__keymoat_is_plain_in_gate") {
      Call.replaceAllUsesWith(ConstantInt::get(Call.getType(), 0));
      Call.eraseFromParent();
    } else if (Name == "__keymoat_enter" || Name == "__keymoat_leave") {
      passGate(Call, Name == "__keymoat_enter");
    } else if (!Callee->isDeclarationForLinker()) {
      callCopy(Call, *Callee);
    } else if (!Name.starts_with("keymoat_cross_")) {
      if (entersGate(Name))
        Call.setArgOperand(0, crossingTo(*cast<Function>(Call.getArgOperand(0))));
      return callOutside(Call, *Callee, IsOwn);
    }
    return Error::success();
  }

  Error adapt(IntrinsicInst &Call) {
    const StringRef Name = Call.getCalledFunction()->getName();
    if (Name.starts_with("llvm.x86.avx512"))
      return errorAt(Call,
                     "AVX-512 instructions cannot be masked or encrypted; build without them");
    if (Name.starts_with("llvm.x86.avx.vzero")) // It would wipe the codec's registers.
      Call.eraseFromParent();
    else if (needsLoader(Call))
      cross(Call, nullptr);
    return Error::success();
  }

  void callCopy(CallBase &Call, Function &Callee) {
    callAsCoded(Call, &copyOf(Callee), Callee.getFunctionType());
  }

  void cross(CallBase &Call, const OutsideCall *How, bool IsBrief = false) {
    callPlainly(Call, How, IsBrief, [this](StringRef Name) -> Function & { return support(Name); });
  }

  Error callOutside(CallInst &Call, Function &Callee, bool IsOwn) {
    const StringRef Name = nameOf(Callee);
    OutsideCall How = C.Calls.lookup(Name);
    How.IsRuntime = Name.starts_with("__keymoat_");
    if (!IsOwn && !How.Version.empty()) {
      Function *Version = M.getFunction(("keymoat_version_" + How.Version).str());
      if (!Version)
        return errorAt(Call, "a rule names '" + How.Version + "', which is no coded version");
      callCopy(Call, *Version);
      return Error::success();
    }
    if (!IsOwn && How.IsHardened)
      tryCopy(Call);
    cross(Call, IsOwn ? nullptr : &How, How.IsBrief);
    return Error::success();
  }

  /// `if (the callee has a coded copy) call that; else Call;`
  void tryCopy(CallInst &Call) {
    IRBuilder<> Builder(&Call);
    Value *Copy = Builder.CreateCall(&support("copy_of"), Call.getCalledOperand());
    callAsCoded(duplicate(Call, Builder.CreateIsNotNull(Copy), Odds::Mostly), Copy,
                Call.getFunctionType());
  }

  Error followPointer(CallInst &Call) {
    tryCopy(Call);
    for (Function *Each : PointedTo) {
      if (Each->getFunctionType() != Call.getFunctionType() ||
          C.Calls.lookup(nameOf(*Each)).IsHardened)
        continue;
      Value *IsIt = IRBuilder<>(&Call).CreateICmpEQ(Call.getCalledOperand(), Each);
      auto &Direct = cast<CallInst>(duplicate(Call, IsIt));
      Direct.setCalledOperand(Each);
      if (Error Failure = callOutside(Direct, *Each, /*IsOwn=*/false))
        return Failure;
    }
    cross(Call, &Unknown);
    return Error::success();
  }

  /// A gate that would do nothing is a call of its body's copy.
  void passGate(CallInst &Gate, bool Enters) {
    IRBuilder<> Builder(&Gate);
    auto &Body = *cast<Function>(Gate.getArgOperand(0));
    CallBase *Direct = &Gate;
    if (Enters ? !isa<Constant>(Gate.getArgOperand(2)) : Borrows) {
      CallInst *Answer = Enters ? Builder.CreateCall(&support("has_opened"), Gate.getArgOperand(2))
                                : Builder.CreateCall(&support("stays_open"));
      Direct = &duplicate(Gate, Builder.CreateIsNotNull(Answer));
    } else if (!Enters) {
      Direct = nullptr;
    }
    if (Direct != &Gate) {
      if (Enters)
        Gate.setArgOperand(0, crossingTo(Body));
      cross(Gate, nullptr);
    }
    if (!Direct)
      return;
    Direct->replaceAllUsesWith(
        IRBuilder<>(Direct).CreateCall(&copyOf(Body), Direct->getArgOperand(1)));
    Direct->eraseFromParent();
  }

  Module &M;
  const Coding &C;
  const bool Borrows;
  const OutsideCall Unknown;
  DenseMap<Function *, Function *> Copies, Crossings;
  SmallVector<Function *> Pending, PointedTo;
};

} // namespace

Error splitOffCodedCopies(Module &M, const Coding &C, bool Borrows, ArrayRef<Function *> Entries) {
  return Splitter(M, C, Borrows).split(Entries);
}

} // namespace keymoat
