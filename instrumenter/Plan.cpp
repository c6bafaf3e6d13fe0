#include "Plan.h"

using namespace llvm;

namespace keymoat {
namespace {

class Gatherer {
public:
  Gatherer(RelationReader &Reader, const Numbering &Ids) : Reader(Reader), Ids(Ids) {}

  template <typename Row> void each(function_ref<void(const Row &)> Use) {
    if (!Problem.empty())
      return;
    if (auto Rows = Reader.read<Row>())
      for_each(*Rows, Use);
    else
      Problem = toString(Rows.takeError());
  }

  Activation &activation(StringRef Context, Id Number) {
    Activation &Found = Result.Activations[{Number, Context}];
    Found.Original = Ids.find<Function>(Number);
    if (!Found.Original || Found.Original->isDeclaration())
      Problem = "error: the plan was made for other bitcode";
    return Found;
  }

  Step &step(StringRef Context, Id Number) {
    const auto *I = Ids.find<Instruction>(Number);
    return activation(Context, I ? Ids[*I->getFunction()] : 0).Steps[Number];
  }

  Opening &gate(StringRef Context, Id Subject) {
    return Ids.find<Function>(Subject) ? activation(Context, Subject).Gate
                                       : step(Context, Subject).Gate;
  }

  Label &label(StringRef Context, Id Subject, StringRef Role) {
    if (Role == "gate")
      return gate(Context, Subject).Domains;
    if (Ids.find<GlobalVariable>(Subject))
      return Result.Globals[Subject];
    Step &S = step(Context, Subject);
    return Role == "home" ? S.HomeLabel : Role == "slot" ? S.SlotLabel : S.HookLabel;
  }

  uint64_t scopeBit(StringRef Name) {
    const size_t Number = Scopes.try_emplace(Name, Scopes.size()).first->second;
    if (Number >= MostScopes)
      Problem = "error: a program may have at most 64 allocation scopes";
    return uint64_t{1} << Number % MostScopes;
  }

  Plan Result;
  std::string Problem;

private:
  RelationReader &Reader;
  const Numbering &Ids;
  StringMap<size_t> Scopes;
  static constexpr size_t MostScopes = 64;
};

} // namespace

Expected<Plan> readPlan(RelationReader &Reader, const Numbering &Ids) {
  using namespace schema;
  Gatherer G(Reader, Ids);
  G.each<PlanRoot>([&](auto &R) { G.activation("nil", R.function).IsRoot = true; });
  G.each<PlanGated>([&](auto &R) { G.activation(R.context, R.function).IsGated = true; });
  G.each<PlanEitherSide>(
      [&](auto &R) { G.activation(R.context, R.function).IsOnEitherSide = true; });
  G.each<PlanSide>([&](auto &R) { G.step(R.context, R.instruction).Side = R.side; });
  G.each<PlanLoop>([&](auto &R) { G.step(R.context, R.loop).StartsOpenLoop = true; });
  G.each<PlanSecret>([&](auto &R) { G.step(R.context, R.instruction).IsSecret = true; });
  G.each<PlanLocal>([&](auto &R) { G.step(R.context, R.allocation).Home = R.home; });
  G.each<PlanGlobal>([&](auto &R) { G.Result.Globals[R.global] = 0; });
  G.each<PlanOptionalGate>(
      [&](auto &R) { G.step(R.context, R.instruction).HasOptionalGate = true; });
  G.each<PlanCallback>([&](auto &R) { G.Result.Callbacks.insert(R.function); });
  G.each<PlanRare>([&](auto &R) { G.Result.RareFunctions.insert(R.function); });
  G.each<PlanStart>([&](auto &R) { G.Result.Starts.emplace(R.hook, R.text); });
  G.each<PlanName>([&](auto &R) {
    (Ids.find<llvm::Instruction>(R.site) ? G.step(R.context, R.site).Name
                                         : G.Result.GlobalNames[R.site]) = R.name;
  });

  Label Everything = 0;
  G.each<PlanDomain>([&](auto &R) {
    G.Result.Domains[R.bit] = R.domain;
    Everything |= R.bit;
  });
  G.each<PlanLabel>([&](auto &R) {
    G.label(R.context, R.subject, R.role) = R.label;
    G.Result.Labels.insert(R.label);
  });
  G.each<PlanWitness>([&](auto &R) { G.gate(R.context, R.subject).Witnesses.insert(R.position); });

  auto TargetOf = [&](auto &R) -> Target & { return G.step(R.context, R.call).Targets[R.callee]; };
  G.each<PlanCall>(
      [&](auto &R) { TargetOf(R).Callee = &G.activation(R.callee_context, R.callee); });
  G.each<PlanOpenCall>([&](auto &R) { TargetOf(R).SkipsEntry = true; });
  G.each<PlanTarget>([&](auto &R) { TargetOf(R).Side = R.side; });
  G.each<PlanVariant>([&](auto &R) { TargetOf(R).Variant = R.variant; });
  G.each<PlanGuard>([&](auto &R) { TargetOf(R).Guards.insert({R.test, R.position}); });
  G.each<PlanHook>([&](auto &R) {
    (R.when == "before" ? TargetOf(R).Before : TargetOf(R).After).insert({R.hook, R.position});
  });
  G.each<PlanLoan>(
      [&](auto &R) { G.step(R.context, R.call).Targets[0].Loans.insert({R.buffer, R.length}); });
  G.each<PlanOutsideGuard>([&](auto &R) {
    Target &Others = G.step(R.context, R.call).Targets[0];
    Others.OutsideGuards.insert(R.position);
    Others.OutsideLabel = Everything;
  });
  G.each<PlanShadow>([&](auto &R) { G.step(R.context, R.instruction).IsShadowed = true; });
  G.each<PlanDiversion>([&](auto &R) { G.Result.Diversions[R.function] = R.variant; });
  G.each<PlanReturnedCopy>([&](auto &R) { G.Result.ReturnedCopies[R.function] = R.size; });
  G.each<PlanScopedVariant>([&](auto &R) { TargetOf(R).Scopes[R.label] |= G.scopeBit(R.scope); });
  G.each<PlanSource>([&](auto &R) {
    Step &S = G.step(R.context, R.call);
    S.SourceScope = G.scopeBit(R.scope);
    S.Sources.insert(R.position);
  });
  G.each<PlanScope>([&](auto &R) {
    auto &[Opened, Suspended, Ended] = G.Result.ScopeChanges[R.function];
    uint64_t &Closed = R.change == "suspends" ? Suspended : Ended;
    (R.change == "opens" ? Opened : Closed) |= G.scopeBit(R.scope);
  });

  G.each<PlanEntryGuard>([&](auto &R) { G.Result.EntryGuards[R.function].insert(R.position); });
  G.each<PlanEntryGate>(
      [&](auto &R) { G.activation(R.context, R.function).Tested.insert(R.position); });
  G.each<PlanCursor>(
      [&](auto &R) { G.activation(R.context, R.function).Cursors.insert(R.position); });

  if (!G.Problem.empty())
    return createStringError(G.Problem);
  return std::move(G.Result);
}

} // namespace keymoat
