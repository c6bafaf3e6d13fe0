// Reads every relation of facts-schema/plan.dl. One that has no `take` here does not compile.

#include "Plan.h"

#include "runtime/layout.h"

using namespace llvm;

namespace keymoat {
namespace {

using namespace schema;

class Gatherer {
public:
  Gatherer(RelationReader &Reader, const Numbering &Ids) : Reader(Reader), Ids(Ids) {}

  Expected<Plan> gather() {
    std::apply([&](auto... Kind) { (readAll<decltype(Kind)>(), ...); }, PlanRows());
    if (!Problem.empty())
      return createStringError(Problem);
    for (Activation &A : make_second_range(Result.Activations))
      for (Step &S : make_second_range(A.Steps))
        for (Target &T : make_second_range(S.Targets))
          T.OutsideLabel = Everything;
    return std::move(Result);
  }

private:
  template <typename Row> void readAll() {
    if (!Problem.empty())
      return;
    auto Rows = Reader.read<Row>();
    if (!Rows) {
      Problem = toString(Rows.takeError());
      return;
    }
    for (Row &R : *Rows) {
      take(R);
      if constexpr (Row::HasContext)
        sign(R);
    }
  }

  /// The column after the context names a function, one of its instructions, or a global.
  template <typename Row> void sign(Row &R) {
    const Id Subject = std::get<0>(R.fieldsButContexts());
    const auto *I = Ids.find<llvm::Instruction>(Subject);
    if (!I && !Ids.find<llvm::Function>(Subject))
      return;
    std::string Text = Row::Relation;
    RelationWriter::appendFields(Text += '\t', R.fieldsButContexts());
    activation(R.context, I ? Ids[*I->getFunction()] : Subject).Signature.insert(std::move(Text));
  }

  void take(const PlanRoot &R) { activation("nil", R.function).IsRoot = true; }
  void take(const PlanGated &R) { activation(R.context, R.function).IsGated = true; }
  void take(const PlanEitherSide &R) { activation(R.context, R.function).IsOnEitherSide = true; }
  void take(const PlanEntryGate &R) { activation(R.context, R.function).Entered.add(R.condition); }
  void take(const PlanCursor &R) { activation(R.context, R.function).Cursors.insert(R.position); }

  void take(const PlanSide &R) { step(R.context, R.instruction).Side = R.side; }
  void take(const PlanLoop &R) { step(R.context, R.loop).StartsOpenLoop = true; }
  void take(const PlanSecret &R) { step(R.context, R.instruction).IsSecret = true; }
  void take(const PlanLocal &R) { step(R.context, R.allocation).Home = R.home; }
  void take(const PlanOptionalGate &R) { step(R.context, R.instruction).HasOptionalGate = true; }
  void take(const PlanShadow &R) { step(R.context, R.instruction).IsShadowed = true; }
  void take(const PlanWitness &R) { gate(R.context, R.subject).Witnesses.insert(R.witness); }
  void take(const PlanSource &R) {
    Step &S = step(R.context, R.call);
    S.SourceScope = scopeBit(R.scope);
    S.Sources.insert(R.position);
  }
  void take(const PlanScopedArgument &R) {
    step(R.context, R.call).ScopedArguments[{R.position, R.value}] |= scopeBit(R.scope);
  }
  void take(const PlanName &R) {
    (Ids.find<llvm::Instruction>(R.site) ? step(R.context, R.site).Name
                                         : Result.GlobalNames[R.site]) = R.name;
  }
  void take(const PlanLabel &R) {
    label(R.context, R.subject, R.role) = R.label;
    Result.Labels.insert(R.label);
  }

  void take(const PlanCall &R) { target(R).Callee = &activation(R.callee_context, R.callee); }
  void take(const PlanOpenCall &R) { target(R).SkipsEntry = true; }
  void take(const PlanTarget &R) { target(R).Side = R.side; }
  void take(const PlanVariant &R) { target(R).Variant = R.variant; }
  void take(const PlanScopedVariant &R) { target(R).Scopes[R.label] |= scopeBit(R.scope); }
  void take(const PlanGuard &R) { target(R).Guards.emplace(R.test, R.operand); }
  void take(const PlanHook &R) {
    (R.when == "before" ? target(R).Before : target(R).After).emplace(R.hook, R.operand);
  }
  void take(const PlanLending &R) {
    HookOperand Nothing;
    Nothing.Kind = HookOperand::NullPointer;
    target(R).Before.emplace("__keymoat_begin_lending", Nothing);
    target(R).After.emplace("__keymoat_end_lending", Nothing);
  }
  void take(const PlanLoan &R) { otherTargets(R).Loans.emplace(R.buffer, R.length); }
  void take(const PlanOutsideGuard &R) { otherTargets(R).OutsideGuard.add(R.condition); }

  void take(const PlanGlobal &R) { Result.Globals.try_emplace(R.global); }
  void take(const PlanCallback &R) { Result.Callbacks.insert(R.function); }
  void take(const PlanRare &R) { Result.RareFunctions.insert(R.function); }
  void take(const PlanStart &R) { Result.Starts.emplace(R.hook, R.text); }
  void take(const PlanDiversion &R) { Result.Diversions[R.function] = R.variant; }
  void take(const PlanReturnedCopy &R) { Result.ReturnedCopies[R.function] = R.size; }
  void take(const PlanExportedCopy &R) {
    Result.ExportedCopies[R.function] = {R.pointer, R.length};
  }
  void take(const PlanEntryGuard &R) {
    Result.EntryGuards[R.function].Positions.insert(R.position);
  }
  void take(const PlanDomain &R) { Everything |= R.bit; }
  void take(const PlanDomainName &R) { Result.Domains[R.bit] = R.name; }
  void take(const PlanScope &R) {
    auto &[Opened, Suspended, Ended] = Result.ScopeChanges[R.function];
    uint64_t &Closed = R.change == "suspends" ? Suspended : Ended;
    (R.change == "opens" ? Opened : Closed) |= scopeBit(R.scope);
  }

  void take(const PlanCodec &R) { Result.Stores.Codec = R.codec; }
  void take(const PlanAccess &R) { Result.Stores.Accesses[R.instruction] = R.certainty; }
  void take(const PlanOpenEntry &R) { Result.Stores.Entries.insert(R.function); }
  void take(const PlanBorrower &R) { Result.Stores.Borrowers.insert(R.unit); }
  void take(const PlanStaging &R) { Result.Stores.Calls[R.name].Arguments[R.position] = R; }
  void take(const PlanOutsideCall &R) {
    OutsideCall &How = Result.Stores.Calls[R.name];
    if (R.way == "version")
      How.Version = R.detail;
    How.IsHardened |= R.way == "hardened";
    How.IsBrief |= R.way == "briefly";
    How.TakesSecretValues |= R.way == "values";
  }

  template <typename Row> Target &target(const Row &R) {
    return step(R.context, R.call).Targets[R.callee];
  }

  template <typename Row> Target &otherTargets(const Row &R) {
    return step(R.context, R.call).Targets[0];
  }

  Activation &activation(StringRef Context, Id Number) {
    Activation &Found = Result.Activations[{Number, Context}];
    Found.Original = Ids.find<llvm::Function>(Number);
    if (!Found.Original || Found.Original->isDeclaration())
      Problem = "error: the plan was made for other bitcode";
    return Found;
  }

  Step &step(StringRef Context, Id Number) {
    const auto *I = Ids.find<llvm::Instruction>(Number);
    return activation(Context, I ? Ids[*I->getFunction()] : 0).Steps[Number];
  }

  Opening &gate(StringRef Context, Id Subject) {
    return Ids.find<llvm::Function>(Subject) ? activation(Context, Subject).Gate
                                             : step(Context, Subject).Gate;
  }

  Label &label(StringRef Context, Id Subject, StringRef Role) {
    if (Role == "gate")
      return gate(Context, Subject).Domains;
    if (Ids.find<llvm::GlobalVariable>(Subject))
      return Result.Globals[Subject];
    Step &S = step(Context, Subject);
    return Role == "home" ? S.HomeLabel : Role == "slot" ? S.SlotLabel : S.HookLabel;
  }

  uint64_t scopeBit(StringRef Name) {
    if (Name == "(lent)")
      return uint64_t{1} << LENT_SCOPE;
    const size_t Number = Scopes.try_emplace(Name, Scopes.size()).first->second;
    if (Number >= MostScopes)
      Problem = "error: a program may have at most 64 allocation scopes";
    return uint64_t{1} << Number % MostScopes;
  }

  static constexpr size_t MostScopes = 64;
  RelationReader &Reader;
  const Numbering &Ids;
  StringMap<size_t> Scopes;
  Label Everything = 0;
  Plan Result;
  std::string Problem;
};

} // namespace

Expected<Plan> readPlan(RelationReader &Reader, const Numbering &Ids) {
  return Gatherer(Reader, Ids).gather();
}

} // namespace keymoat
