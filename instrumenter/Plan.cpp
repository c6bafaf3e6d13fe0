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

  Step &step(StringRef Context, Id Number, int64_t Label = 0) {
    const auto *I = Ids.find<Instruction>(Number);
    Step &Found = activation(Context, I ? Ids[*I->getFunction()] : 0).Steps[Number];
    Found.Label = std::max(Found.Label, Label);
    return Found;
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
  G.each<PlanGated>([&](auto &R) {
    Activation &Gated = G.activation(R.context, R.function);
    Gated.IsGated = true;
    Gated.Label = R.label;
  });
  G.each<PlanEitherSide>([&](auto &R) { G.activation("nil", R.function).IsOnEitherSide = true; });
  G.each<PlanSide>([&](auto &R) { G.step(R.context, R.instruction, R.label).Side = R.side; });
  G.each<PlanLoop>([&](auto &R) { G.step(R.context, R.loop, R.label).StartsOpenLoop = true; });
  G.each<PlanSecret>([&](auto &R) { G.step(R.context, R.instruction, R.label).IsSecret = true; });
  G.each<PlanLocal>([&](auto &R) { G.step(R.context, R.allocation, R.label).Home = R.home; });
  G.each<PlanGlobal>([&](auto &R) { G.Result.GlobalLabels[R.global] = R.label; });
  G.each<PlanOptionalGate>(
      [&](auto &R) { G.step(R.context, R.instruction).HasOptionalGate = true; });
  G.each<PlanCallback>([&](auto &R) { G.Result.CallbackLabels[R.function] = R.label; });
  G.each<PlanStart>([&](auto &R) { G.Result.Starts.emplace(R.hook, R.text); });
  G.each<PlanName>([&](auto &R) {
    (Ids.find<llvm::Instruction>(R.site) ? G.step(R.context, R.site).Name
                                         : G.Result.GlobalNames[R.site]) = R.name;
  });

  auto TargetOf = [&](auto &R, int64_t Label = 0) -> Target & {
    return G.step(R.context, R.call, Label).Targets[R.callee];
  };
  G.each<PlanCall>(
      [&](auto &R) { TargetOf(R).Callee = &G.activation(R.callee_context, R.callee); });
  G.each<PlanTarget>([&](auto &R) { TargetOf(R, R.label).Side = R.side; });
  G.each<PlanVariant>([&](auto &R) { TargetOf(R, R.label).Variant = R.variant; });
  G.each<PlanGuard>([&](auto &R) { TargetOf(R, R.label).Guards.insert({R.test, R.position}); });
  G.each<PlanHook>([&](auto &R) {
    (R.when == "before" ? TargetOf(R).Before : TargetOf(R).After).insert({R.hook, R.position});
  });
  G.each<PlanLoan>(
      [&](auto &R) { G.step(R.context, R.call).Targets[0].Loans.insert({R.buffer, R.length}); });
  G.each<PlanOutsideGuard>([&](auto &R) {
    G.step(R.context, R.call, R.label).Targets[0].OutsideGuards.insert(R.position);
  });
  G.each<PlanShadow>([&](auto &R) { G.step(R.context, R.instruction).IsShadowed = true; });
  G.each<PlanDiversion>([&](auto &R) { G.Result.Diversions[R.function] = R.variant; });
  G.each<PlanReturnedCopy>([&](auto &R) { G.Result.ReturnedCopies[R.function] = R.size; });
  G.each<PlanScopedVariant>([&](auto &R) { TargetOf(R).Scopes |= G.scopeBit(R.scope); });
  G.each<PlanScope>([&](auto &R) {
    auto &[Opened, Suspended, Ended] = G.Result.ScopeChanges[R.function];
    uint64_t &Closed = R.change == "suspends" ? Suspended : Ended;
    (R.change == "opens" ? Opened : Closed) |= G.scopeBit(R.scope);
  });

  auto AddEntry = [](auto &Entries, auto &R) {
    auto &[Label, Positions] = Entries[R.function];
    Label = R.label;
    Positions.insert(R.position);
  };
  G.each<PlanEntryGuard>([&](auto &R) { AddEntry(G.Result.EntryGuards, R); });
  G.each<PlanEntryGate>([&](auto &R) { AddEntry(G.Result.EntryGates, R); });

  if (!G.Problem.empty())
    return createStringError(G.Problem);
  return std::move(G.Result);
}

} // namespace keymoat
