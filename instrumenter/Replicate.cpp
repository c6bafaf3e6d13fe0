#include "Replicate.h"

#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/Transforms/Utils/Cloning.h"

using namespace llvm;

namespace keymoat {
namespace {

/// Everything that an activation's plan says, but for which copies it calls.
std::string ownSignature(Id Function, const Activation &A) {
  std::string Text;
  raw_string_ostream Out(Text);
  Out << Function << ' ' << A.IsGated << A.Label;
  for (const auto &[Number, S] : A.Steps) {
    Out << ';' << Number << S.Side << ',' << S.Home << ',' << S.IsSecret << S.StartsOpenLoop
        << S.Label;
    for (const auto &[Callee, T] : S.Targets) {
      Out << '>' << Callee << T.Side << ',' << T.Variant;
      for (const auto *Calls : {&T.Guards, &T.Before, &T.After}) {
        Out << '|';
        for (const RuntimeCall &Call : *Calls)
          Out << Call.Function << Call.Position;
      }
    }
  }
  return Text;
}

/// Splits classes until the members of each call the same classes. Unlike a bottom-up hash, this
/// copes with recursion.
DenseMap<const Activation *, unsigned> classify(const Plan &P) {
  DenseMap<const Activation *, unsigned> Classes;
  StringMap<unsigned> Own;
  for (const auto &[Key, A] : P.Activations)
    Classes[&A] = Own.try_emplace(ownSignature(Key.first, A), Own.size()).first->second;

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

Replica makeReplica(const Activation &A, bool InPlace, const Numbering &Ids) {
  Replica Made{A.Original, &A, {}};
  ValueToValueMapTy Copies;
  if (!InPlace) {
    Made.Body = CloneFunction(A.Original, Copies);
    Made.Body->setName(A.Original->getName() + (A.IsGated ? ".gated" : ".copy"));
    Made.Body->setLinkage(GlobalValue::InternalLinkage);
    Made.Body->setComdat(nullptr);
  }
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

} // namespace

std::vector<Replica> replicate(Plan &P, const Numbering &Ids, RelationWriter &Audit) {
  const auto Classes = classify(P);
  std::map<Id, std::map<unsigned, std::vector<Activation *>>> ByFunction;
  for (auto &[Key, A] : P.Activations)
    ByFunction[Key.first][Classes.lookup(&A)].push_back(&A);

  std::vector<Replica> Replicas;
  for (auto &Groups : make_second_range(ByFunction)) {
    const std::vector<Activation *> *Primary = nullptr;
    for (const auto &Group : make_second_range(Groups))
      if (any_of(Group, [](auto *A) { return A->IsRoot; }) || (!Primary && !Group[0]->IsGated))
        Primary = &Group;
    for (const auto &Group : make_second_range(Groups)) {
      Replicas.push_back(makeReplica(*Group[0], &Group == Primary, Ids));
      for (Activation *A : Group)
        A->Copy = Replicas.back().Body;
      if (Groups.size() > 1)
        recordClone(Replicas.back(), Group.size(), Audit);
    }
  }
  return Replicas;
}

} // namespace keymoat
