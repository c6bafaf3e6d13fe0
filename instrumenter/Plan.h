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

/// What a gate opens: `Domains`, and those that the pointers at these positions lead to.
struct Opening {
  static constexpr int64_t Address = -1;
  Label Domains = 0;
  std::set<int64_t> Witnesses{};
};

/// A call of the runtime on one of a call's arguments, or on its result.
struct RuntimeCall {
  static constexpr int64_t OnNull = -1, OnResult = -2, OnAllArguments = -3;
  llvm::StringRef Function;
  int64_t Position;

  bool operator<(const RuntimeCall &Other) const {
    return std::tie(Function, Position) < std::tie(Other.Function, Other.Position);
  }
};

/// What to do when a call reaches one callee.
struct Target {
  Activation *Callee = nullptr;
  bool SkipsEntry = false;
  llvm::StringRef Side, Variant;
  /// If any, the variant serves only in these, which are by the label of their blocks.
  std::map<Label, uint64_t> Scopes;
  std::set<RuntimeCall> Guards, Before, After;
  /// The arguments that open the key for outside code.
  std::set<int64_t> OutsideGuards;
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
  /// By the callee's number; 0 stands for all others.
  std::map<Id, Target> Targets;
};

/// A function in one context.
struct Activation {
  llvm::Function *Original = nullptr;
  bool IsRoot = false, IsGated = false, IsOnEitherSide = false;
  Opening Gate;
  /// The parameters that its entry tests before it opens that gate.
  std::set<int64_t> Tested;
  /// For its gate, each of these parameters stands for the pointer that it points to.
  std::set<int64_t> Cursors;
  std::map<Id, Step> Steps;
  /// The copy that carries out these steps, once functions are replicated.
  llvm::Function *Copy = nullptr;
  /// What closed callers call. Unless the function is gated, that is the copy.
  llvm::Function *Entry = nullptr;
};

/// Scopes, one bit each.
struct ScopeChange {
  uint64_t Opened = 0, Suspended = 0, Ended = 0;
};

/// A position among the parameters or arguments to test, which stands for "always".
constexpr int64_t Untested = -1;

struct Plan {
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
  /// By function, the parameters to test.
  std::map<Id, std::set<int64_t>> EntryGuards;
  std::map<Id, llvm::StringRef> Diversions;
  std::map<Id, int64_t> ReturnedCopies;
  std::map<Id, ScopeChange> ScopeChanges;
};

llvm::Expected<Plan> readPlan(RelationReader &Reader, const Numbering &Ids);

} // namespace keymoat
