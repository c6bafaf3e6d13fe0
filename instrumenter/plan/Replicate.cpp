#include "Replicate.h"

#include "Modules.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace keymoat {
namespace {

/// Starts with a class for each function and signature, and splits those until the members of each
/// call the same classes. Unlike a bottom-up hash, this
/// copes with recursion.
DenseMap<const Activation *, unsigned> classify(const Plan &P) {
  DenseMap<const Activation *, unsigned> Classes;
  StringMap<unsigned> Own;
  for (const auto &[Key, A] : P.Activations)
    Classes[&A] =
        Own.try_emplace(itostr(Key.first) + join(A.Signature, ""), Own.size()).first->second;

  for (size_t Count = 0, Next = Own.size(); Count != Next;) {
    std::map<SmallVector<unsigned>, unsigned> Signatures;
    DenseMap<const Activation *, unsigned> Refined;
    for (const Activation &A : make_second_range(P.Activations)) {
      SmallVector<unsigned> Signature{Classes[&A]};
      for (const Step &S : make_second_range(A.Steps))
        for (const Target &T : make_second_range(S.Targets))
          if (T.Callee)
            Signature.push_back(Classes[T.Callee]);
      Refined[&A] = Signatures.try_emplace(Signature, Signatures.size()).first->second;
    }
    Classes = std::move(Refined);
    Count = std::exchange(Next, Signatures.size());
  }
  return Classes;
}

Function *internalCopy(Function &Original, StringRef Suffix, ValueToValueMapTy &Copies) {
  Function *Copy = CloneFunction(&Original, Copies);
  Copy->setName(Original.getName() + Suffix);
  Copy->setLinkage(GlobalValue::InternalLinkage);
  Copy->setComdat(nullptr);
  return Copy;
}

/// A function of the same type, for a gate and a call to fill.
Function *emptyCopy(Function &Original) {
  Function *Copy = Function::Create(Original.getFunctionType(), GlobalValue::InternalLinkage,
                                    Original.getName() + ".entry", Original.getParent());
  Copy->setAttributes(Original.getAttributes());
  Copy->setCallingConv(Original.getCallingConv());
  Copy->removeFnAttr(Attribute::NoInline);
  IRBuilder<>(BasicBlock::Create(Copy->getContext(), "", Copy)).CreateUnreachable();
  return Copy;
}

Replica makeReplica(const Activation &A, bool InPlace, const Numbering &Ids) {
  Replica Made{A.Original, &A, {}};
  ValueToValueMapTy Copies;
  if (!InPlace)
    Made.Body = internalCopy(*A.Original, A.IsGated ? ".gated" : ".copy", Copies);
  // The speed of a primitive's unrolled rounds moves by some percent with their place in a line.
  constexpr unsigned LongBody = 1000, CacheLine = 64;
  if (A.IsGated && Made.Body->getInstructionCount() >= LongBody)
    Made.Body->setAlignment(std::max(Align(CacheLine), Made.Body->getAlign().valueOrOne()));
  for (const auto &[Number, S] : A.Steps) {
    Value *I = Ids.find<Instruction>(Number);
    Made.Steps.emplace_back(InPlace ? I : static_cast<Value *>(Copies[I]), &S);
  }
  return Made;
}

void recordClone(const Replica &Copy, size_t Contexts, RelationWriter &Audit) {
  const Function &F = *Copy.Plan->Original;
  const DISubprogram *Source = F.getSubprogram();
  Audit.add(schema::Clones{Source ? Source->getFilename() : "", Source ? Source->getLine() : 0,
                           Source ? Source->getName() : F.getName(), Copy.Body->getName(),
                           static_cast<int64_t>(Contexts)});
}

using ByClass = std::map<unsigned, std::vector<Activation *>>;

/// The optimiser inlines a function that has one caller, but would not once that has copies.
void keepInlining(const std::map<Id, ByClass> &ByFunction, const Numbering &Ids) {
  for (const Id Number : make_first_range(ByFunction)) {
    Function &F = *Ids.find<Function>(Number);
    const auto *Call = F.hasOneUse() ? dyn_cast<CallBase>(F.user_back()) : nullptr;
    if (!Call || Call->getCalledOperand() != &F || !F.hasLocalLinkage() ||
        F.hasFnAttribute(Attribute::NoInline) || !F.getFnAttributeAsParsedInteger(LevelAttribute))
      continue;
    const Function &Caller = *Call->getFunction();
    const auto Copies = ByFunction.find(Ids[Caller]);
    if (Copies != ByFunction.end() && Copies->second.size() > 1 &&
        Caller.getFnAttribute("target-features") == F.getFnAttribute("target-features"))
      F.addFnAttr(Attribute::AlwaysInline);
  }
}

} // namespace

std::vector<Replica> replicate(Plan &P, const Numbering &Ids, RelationWriter &Audit) {
  const auto Classes = classify(P);
  std::map<Id, ByClass> ByFunction;
  for (auto &[Key, A] : P.Activations)
    ByFunction[Key.first][Classes.lookup(&A)].push_back(&A);

  keepInlining(ByFunction, Ids);
  std::vector<Replica> Replicas;
  DenseSet<const Activation *> Entered;
  for (const Activation &A : make_second_range(P.Activations))
    for (const Step &S : make_second_range(A.Steps))
      for (const Target &T : make_second_range(S.Targets))
        if (!T.SkipsEntry)
          Entered.insert(T.Callee);

  for (auto &Groups : make_second_range(ByFunction)) {
    // One group has the original: as its body, or if it is gated, as its entry.
    const std::vector<Activation *> *Primary = nullptr;
    for (const auto &Group : make_second_range(Groups))
      if (any_of(Group, [](auto *A) { return A->IsRoot; }) || (!Primary && !Group[0]->IsGated))
        Primary = &Group;

    for (const auto &Group : make_second_range(Groups)) {
      const Activation &First = *Group[0];
      Replicas.push_back(makeReplica(First, &Group == Primary && !First.IsGated, Ids));
      Function *Entry = &Group == Primary ? First.Original : Replicas.back().Body;
      if (First.IsGated && &Group != Primary &&
          any_of(Group, [&](auto *A) { return Entered.contains(A); }))
        Entry = emptyCopy(*First.Original);
      for (Activation *A : Group)
        std::tie(A->Copy, A->Entry) = std::pair(Replicas.back().Body, Entry);
      if (Groups.size() > 1)
        recordClone(Replicas.back(), Group.size(), Audit);
    }
  }
  return Replicas;
}

} // namespace keymoat
