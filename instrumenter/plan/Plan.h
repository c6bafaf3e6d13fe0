// The plan relations, grouped by the function and context that they are about.
#pragma once

#include "Numbering.h"
#include "Relations.h"

#include <map>
#include <optional>
#include <set>

namespace keymoat {

struct Activation;

/// A set of domains, one bit each.
using Label = int64_t;

/// What a gate opens: `Domains`, and the labels of the memory that its witnesses lead to.
struct Opening {
  Label Domains = 0;
  std::set<schema::GateWitness> Witnesses{};
};

/// When a gate opens: always, or if the pointer at one of `Positions` is protected.
struct Condition {
  bool Always = false;
  std::set<int64_t> Positions{};

  void add(schema::GateCondition More) {
    if (More.Kind == schema::GateCondition::Unconditional)
      Always = true;
    else
      Positions.insert(More.Position);
  }

  bool isNever() const { return !Always && Positions.empty(); }
};

/// A function of the runtime's, and what it is given at a call.
using RuntimeCall = std::pair<llvm::StringRef, schema::HookOperand>;

/// What to do when a call reaches one callee.
struct Target {
  Activation *Callee = nullptr;
  bool SkipsEntry = false;
  llvm::StringRef Side, Variant;
  /// If any, the variant serves only in these, which are by the label of their blocks.
  std::map<Label, uint64_t> Scopes;
  std::set<RuntimeCall> Guards, Before, After;
  /// When the key opens for outside code.
  Condition OutsideGuard;
  /// What opens for outside code if that is not tested.
  Label OutsideLabel = 0;
  /// The positions of buffers to lend, and of their lengths.
  std::set<std::pair<int64_t, int64_t>> Loans;
};

/// What to do to one instruction.
struct Step {
  llvm::StringRef Side, Home, Name;
  bool IsSecret = false, StartsOpenLoop = false, HasOptionalGate = false, IsShadowed = false;
  Opening Gate;
  Label HomeLabel = 0, SlotLabel = 0, HookLabel = 0;
  /// A call is in this scope only if one of these parameters of its function is protected.
  uint64_t SourceScope = 0;
  std::set<int64_t> Sources;
  /// By position, and then by value: the scopes in which a call passes that.
  std::map<std::pair<int64_t, int64_t>, uint64_t> ScopedArguments;
  /// By the callee's number; 0 stands for all others.
  std::map<Id, Target> Targets;
};

/// A function in one context.
struct Activation {
  llvm::Function *Original = nullptr;
  bool IsRoot = false, IsGated = false, IsOnEitherSide = false;
  Opening Gate;
  /// When its entry opens that gate.
  Condition Entered;
  /// For its gate, each of these parameters stands for the pointer that it points to.
  std::set<int64_t> Cursors;
  std::map<Id, Step> Steps;
  /// Every row of the plan about it, without the contexts.
  std::set<std::string> Signature;
  /// The copy that carries out these steps, once functions are replicated.
  llvm::Function *Copy = nullptr;
  /// What closed callers call. Unless the function is gated, that is the copy.
  llvm::Function *Entry = nullptr;
};

/// Scopes, one bit each.
struct ScopeChange {
  uint64_t Opened = 0, Suspended = 0, Ended = 0;
};

/// How coded code calls a function that has no body in its unit.
struct OutsideCall {
  llvm::StringRef Version;
  bool IsHardened = false, IsBrief = false, TakesSecretValues = false;
  /// The runtime's own functions know which of their pointers lead to coded memory.
  bool IsRuntime = false;
  std::map<int64_t, schema::PlanStaging> Arguments;
};

/// The plan of a masked or encrypted build. In any other, `Codec` is empty.
struct Coding {
  llvm::StringRef Codec;
  std::map<Id, llvm::StringRef> Accesses;
  std::set<Id> Entries, Borrowers;
  llvm::StringMap<OutsideCall> Calls;
};

struct Plan {
  Coding Stores;
  /// By function, then context.
  std::map<std::pair<Id, llvm::StringRef>, Activation> Activations;
  /// By bit.
  std::map<Label, llvm::StringRef> Domains;
  std::set<Label> Labels;
  std::map<Id, Label> Globals;
  std::set<Id> Callbacks, RareFunctions;
  std::map<Id, llvm::StringRef> GlobalNames;
  /// Hooks of the runtime, and the text to call each with.
  std::set<std::pair<llvm::StringRef, llvm::StringRef>> Starts;
  /// By function.
  std::map<Id, Condition> EntryGuards;
  std::map<Id, llvm::StringRef> Diversions;
  std::map<Id, int64_t> ReturnedCopies;
  /// The positions of a pointer's and of its length's parameter.
  std::map<Id, std::pair<int64_t, int64_t>> ExportedCopies;
  std::map<Id, ScopeChange> ScopeChanges;
};

llvm::Expected<Plan> readPlan(RelationReader &Reader, const Numbering &Ids);

} // namespace keymoat
