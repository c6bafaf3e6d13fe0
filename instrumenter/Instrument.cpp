// keymoat-instrument [--exact] PLAN_DIR (INPUT OUTPUT)...
// keymoat-instrument --plain (INPUT OUTPUT)...
//
// Carries out the plan on the units that the extractor saw, given in the same order, and adds
// clones.csv to PLAN_DIR. With --plain it only removes the tags. With --exact the output keeps its
// debug information and is not optimised, so that every access has its own source line.

#include "Modules.h"
#include "Normalize.h"
#include "gates/Gates.h"
#include "stores/Coding.h"

#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;
using namespace keymoat;

static void removeTags(Function &F) {
  SmallVector<WeakTrackingVH> Operands;
  for (Instruction &I : make_early_inc_range(instructions(F)))
    if (isTag(I)) {
      Operands.emplace_back(I.getOperand(TagAddressOperand));
      I.eraseFromParent();
    }
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(Operands);
}

static bool changesFrame(const Replica &R) {
  return R.Plan->IsGated || R.Plan->IsOnEitherSide ||
         any_of(make_second_range(R.Steps), [](const Step *S) {
           return !S->Side.empty() || !S->Home.empty() || S->StartsOpenLoop ||
                  !S->Sources.empty() || any_of(make_second_range(S->Targets), [](const Target &T) {
                    return !T.Callee || !T.Side.empty();
                  });
         });
}

/// Removes what cannot survive code moving between frames.
static void simplify(Function &F) {
  for (Instruction &I : make_early_inc_range(instructions(F))) {
    if (I.isLifetimeStartOrEnd())
      I.eraseFromParent();
    else if (auto *Call = dyn_cast<CallInst>(&I))
      Call->setTailCallKind(CallInst::TCK_None);
  }
}

static void useShadow(Instruction &Field, Marks &M) {
  IRBuilder<> Builder(Field.getNextNode());
  CallInst *Shadow = callRuntime(Builder, "__keymoat_shadow", Field.getType(), &Field);
  Field.replaceUsesWithIf(Shadow, [&](Use &Each) { return Each.getUser() != Shadow; });
  M.accompany(Field, *Shadow);
}

static void mark(Instruction &I, const Step &S, Marks &M) {
  M.Gates[&I] = S.Gate;
  M.Labels[&I] = isa<AllocaInst>(I) ? S.HomeLabel : S.SlotLabel;
  if (!S.Side.empty())
    (S.Side == "open" ? M.Open : M.Closed).insert(&I);
  if (S.IsSecret)
    M.Secret.insert(&I);
  if (S.HasOptionalGate)
    M.Optional.insert(&I);
  if (!S.Home.empty())
    M.Homes[cast<AllocaInst>(&I)] = S.Home;
  if (S.IsShadowed)
    useShadow(I, M);
}

static Error rewrite(Replica &R, const Numbering &Ids) {
  Marks M{*R.Body, R.Plan->IsGated, R.Plan->IsOnEitherSide};
  for (const auto &[Handle, S] : R.Steps)
    if (S->StartsOpenLoop)
      M.OpenLoopHeaders[cast<Instruction>(Handle)->getParent()] = S->Gate.Domains;
  removeTags(M.F);
  std::vector<Detour> Detours;
  if (changesFrame(R)) {
    simplify(M.F);
    Detours = detachLandingPads(R, M);
  }

  for (const auto &[Handle, S] : R.Steps)
    if (auto *I = cast_or_null<Instruction>(Handle))
      mark(*I, *S, M);
  // An indirect call with no known target has no step, and must still run closed.
  for (Instruction &I : instructions(M.F))
    if (auto *Call = dyn_cast<CallBase>(&I); Call && goesThroughPointer(*Call))
      M.Closed.insert(Call);
  for (const auto &[Handle, S] : R.Steps)
    if (auto *Call = dyn_cast_or_null<CallBase>(Handle))
      if (Error Failure = redirectCall(*Call, *S, Ids, M))
        return Failure;
  if (Error Failure = M.hasGates() ? placeGates(M) : Error::success())
    return Failure;
  for (const auto &[Handle, S] : R.Steps)
    if (Handle && !S->Name.empty())
      nameBuffer(*cast<Instruction>(Handle), S->Name);
  attachLandingPads(Detours);
  relocateLocals(M);
  return Error::success();
}

/// A function that was declared `pure` or `const` may now call the runtime.
static void forgetMemoryEffects(Function &F) {
  F.removeFnAttr(Attribute::Memory);
  for (User *Caller : F.users())
    if (auto *Call = dyn_cast<CallBase>(Caller))
      Call->removeFnAttr(Attribute::Memory);
}

static Error rewriteEntries(const Plan &P, ArrayRef<Replica> Replicas, const Numbering &Ids) {
  // Each of these goes in front of the ones before.
  for (const Replica &R : Replicas) {
    const Activation &A = *R.Plan;
    if (A.IsOnEitherSide)
      admitOpenCallers(*A.Entry);
    if (A.Entry == A.Copy)
      continue;
    if (A.IsOnEitherSide)
      forwardEntry(*A.Entry, *A.Copy);
    if (Error Failure = A.Entered.isNever() ? Error::success() : gateEntry(A))
      return Failure;
  }
  for (const auto &[Root, When] : P.EntryGuards)
    if (Error Failure = guardEntry(*Ids.find<Function>(Root), When))
      return Failure;
  for (const Id Root : P.Callbacks)
    if (Error Failure = closeOnEntry(*Ids.find<Function>(Root)))
      return Failure;
  for (const Replica &R : Replicas) {
    const Id Number = Ids[*R.Plan->Original];
    if (const auto Variant = P.Diversions.find(Number); Variant != P.Diversions.end())
      divertEntry(*R.Body, Variant->second);
    if (const auto Change = P.ScopeChanges.find(Number); Change != P.ScopeChanges.end())
      changeScopes(*R.Body, Change->second);
  }
  for (const auto &[Number, Size] : P.ReturnedCopies)
    returnCopy(*Ids.find<Function>(Number), Size);
  for (const auto &[Number, At] : P.ExportedCopies)
    exportCopy(*Ids.find<Function>(Number), At.first, At.second);
  for (const Id Root : P.Stores.Entries)
    if (Function &F = *Ids.find<Function>(Root); !F.isVarArg())
      if (Error Failure = enterCodedCopy(F))
        return Failure;
  return Error::success();
}

/// Units are numbered from 1.
static Error split(Module &M, Id Unit, const Coding &C, const Numbering &Ids) {
  SmallVector<Function *> Entries;
  for (const Id Number : C.Entries)
    if (Function *F = Ids.find<Function>(Number); F->getParent() == &M)
      Entries.push_back(F);
  for (Function &F : M)
    removeTags(F);
  return splitOffCodedCopies(M, C, C.Borrowers.count(Unit), Entries);
}

static Error harden(StringRef Directory, ArrayRef<std::unique_ptr<Module>> Units) {
  Numbering Ids;
  for (const auto &M : Units)
    Ids.add(*M);
  RelationReader Reader(Directory);
  Expected<Plan> P = readPlan(Reader, Ids);
  if (!P)
    return P.takeError();
  for (const Id Number : P->RareFunctions)
    Ids.find<Function>(Number)->addFnAttr(Attribute::Cold);
  const StringRef Codec = P->Stores.Codec;
  for (const auto &M : Codec.empty() ? Units.take_front(0) : Units) {
    markAccesses(*M, P->Stores, Ids);
    M->addModuleFlag(Module::Error, CodecFlag, MDString::get(M->getContext(), Codec));
  }
  RelationWriter Audit;
  std::vector<Replica> Replicas = replicate(*P, Ids, Audit);
  for (Replica &R : Replicas)
    if (Error Failure = rewrite(R, Ids))
      return Failure;
  if (Error Failure = rewriteEntries(*P, Replicas, Ids))
    return Failure;
  DenseMap<Module *, MapVector<GlobalVariable *, Id>> Globals;
  for (const Id Number : make_first_range(P->Globals))
    if (auto *G = Ids.find<GlobalVariable>(Number))
      Globals[G->getParent()][G] = Number;
  for (const auto &[Index, M] : enumerate(Units)) {
    if (Error Failure = Codec.empty() ? Error::success() : addCodec(*M, Codec))
      return Failure;
    relocateGlobals(*M, *P, Globals[M.get()]);
    for (Function &F : *M)
      if (!F.isDeclaration()) {
        restoreStacksAfterJumps(F);
        forgetMemoryEffects(F);
      }
    if (Error Failure = Codec.empty() ? Error::success() : split(*M, Index + 1, P->Stores, Ids))
      return Failure;
    callRuntimeDirectly(*M);
  }
  return Audit.save(Directory, schema::Clones::Relation, ".csv");
}

static Error finish(Module &M, StringRef Path, bool IsExact) {
  for (Function &F : M) {
    removeTags(F);
    if (IsExact && !F.isDeclaration())
      F.addFnAttr(LevelAttribute, "0");
  }
  // The code generator needs the lines for its errors.
  if (!wantsDebugInformation(M) && !IsExact && !M.getModuleFlag(CodecFlag))
    StripDebugInfo(M);
  std::string Complaints;
  raw_string_ostream Out(Complaints);
  if (verifyModule(M, &Out))
    return createStringError("error: keymoat made invalid IR; please report this: " + Complaints);
  return writeModule(M, Path);
}

static Error instrument(ArrayRef<char *> Arguments) {
  const bool IsExact = !Arguments.empty() && StringRef(Arguments[0]) == "--exact";
  Arguments = Arguments.drop_front(IsExact);
  if (Arguments.size() < 3 || Arguments.size() % 2 != 1)
    return createStringError(
        "usage: keymoat-instrument [--exact] PLAN_DIR|--plain (INPUT OUTPUT)...");
  skipVerification();
  LLVMContext Context;
  std::vector<std::unique_ptr<Module>> Units;
  for (size_t At = 1; At < Arguments.size(); At += 2) {
    if (Error Failure = readModule(Arguments[At], Context).moveInto(Units.emplace_back()))
      return Failure;
    normalize(*Units.back());
  }
  if (StringRef(Arguments[0]) != "--plain")
    if (Error Failure = harden(Arguments[0], Units))
      return Failure;
  for (const auto &[Index, M] : enumerate(Units))
    if (Error Failure = finish(*M, Arguments[2 * Index + 2], IsExact))
      return Failure;
  return Error::success();
}

int main(int Count, char **Arguments) {
  return exitStatus(instrument(ArrayRef(Arguments, Count).drop_front()));
}
