// Puts code behind gates, and points calls at the right copies.
#pragma once

#include "relocate/Relocate.h"

namespace keymoat {

/// The code from `Start` to `StandIn` was an `invoke`, and `StandIn` has its landing pad.
struct Detour {
  llvm::BasicBlock *Start;
  llvm::WeakVH StandIn;
};

/// Turns each `invoke` into a plain call, and back once the gates are placed.
std::vector<Detour> detachLandingPads(Replica &R, const Marks &M);
void attachLandingPads(llvm::ArrayRef<Detour> Detours);

/// How often a condition holds. A gate costs far more than a jump, so its path is the seldom one.
enum class Odds : uint8_t { Unknown, Seldom, Mostly };

/// `if (Condition) copy; else Call;`. Returns the copy.
llvm::CallBase &duplicate(llvm::CallBase &Call, llvm::Value *Condition, Odds Holds = Odds::Unknown);

/// Points a call at the right copies and variants, with a branch for each if it is indirect.
llvm::Error redirectCall(llvm::CallBase &Call, const Step &S, const Numbering &Ids, Marks &M);

/// Lets a call through a pointer that finds `F` stay on its side.
void admitOpenCallers(llvm::Function &F);

/// If this holds, a call through a pointer finds such a function.
llvm::Value *targetIsAdmitted(llvm::CallBase &Call);

/// If this holds, a call through a pointer stays in its own unit.
llvm::Value *targetIsNear(llvm::CallBase &Call);

/// Replaces a call through a pointer by one of a function that tests the pointer, as `Others` asks.
llvm::Expected<llvm::CallInst *> dispatch(llvm::CallBase &Call, const Target &Others);

/// Leaves all the work of `F` to `Copy`.
void forwardEntry(llvm::Function &F, llvm::Function &Copy);

/// Makes a root call itself again, with the key open throughout, if a parameter is protected.
llvm::Error guardEntry(llvm::Function &F, const Condition &When);

/// Makes the original call the gated copy inside a gate, if a parameter is protected.
llvm::Error gateEntry(const Activation &Gated);

/// Makes `F` call the runtime's `Variant` instead, for a block of the runtime's.
void divertEntry(llvm::Function &F, llvm::StringRef Variant);

/// Makes `F` return an ordinary copy of the `Size` bytes at its result, if those are protected.
void returnCopy(llvm::Function &F, int64_t Size);

/// The same for the pointer that `F` stores through a parameter, unless it returns 0.
void exportCopy(llvm::Function &F, int64_t PointerAt, int64_t LengthAt);

void changeScopes(llvm::Function &F, const ScopeChange &Change);

/// Makes a root call itself again, through the reverse gate, if it is called inside a gate.
llvm::Error closeOnEntry(llvm::Function &F);

/// Makes a root call its coded copy, if plain code has called it inside a gate.
llvm::Error enterCodedCopy(llvm::Function &F);

/// Moves each run of code that is on the other side from its function into a gate.
llvm::Error placeGates(Marks &M);

/// A gate to be built. One that is optional is taken only if a pointer that enters it is protected.
struct Gate {
  /// "enter", "leave" or "stay_open".
  llvm::StringRef Kind;
  Label Domains = 0;
  /// Operands behind the gate. It also opens the labels of the pointers that they come from.
  llvm::SmallVector<llvm::Use *> Witnesses{};
  bool IsOptional = false;
  /// Pointers from before the gate, whose labels it opens too.
  llvm::SmallVector<llvm::Value *> OuterWitnesses{};

  void addWitnesses(llvm::Instruction &I, const Opening &Wanted);
  void addArguments(llvm::Instruction &Call, const std::set<int64_t> &Positions);
};

/// Returns the function that now holds the region, or null if that was one call, which needs none.
llvm::Expected<llvm::Function *> outline(llvm::ArrayRef<llvm::BasicBlock *> Region, const Gate &G);

/// Begins a function that is compiled like `Caller`.
llvm::IRBuilder<> startStub(const llvm::Twine &Name, llvm::FunctionType *Type,
                            llvm::Function &Caller);
void returnResult(llvm::IRBuilder<> &Builder, llvm::CallBase &Call);
/// Stands in for `Entry`, a gate of runtime/gates/calls.S that takes a label. It widens that by the
/// labels of its arguments at `Witnesses`.
llvm::Function *wideningStub(llvm::Value *Entry, llvm::FunctionType *Type,
                             llvm::ArrayRef<unsigned> Witnesses, llvm::Function &Caller);

/// A large frame must not jump over the guard page of the protected stack.
inline void probeStack(llvm::Function &F) { F.addFnAttr("probe-stack", "inline-asm"); }

inline void keepOutOfLine(llvm::Function &F) {
  F.removeFnAttr(llvm::Attribute::AlwaysInline);
  F.addFnAttr(llvm::Attribute::NoInline);
}

/// For code that is all tests and calls: a copy in each caller would only cost room.
inline void shrink(llvm::Function &F) {
  keepOutOfLine(F);
  if (F.hasOptNone())
    return;
  F.addFnAttr(llvm::Attribute::MinSize);
  F.addFnAttr(llvm::Attribute::OptimizeForSize); // Without it, the function is still padded.
}

} // namespace keymoat
