// Bitcode files, and the marks that keymoat's tools leave in them for each other.
#pragma once

#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace keymoat {

/// The function that a pragma turns into a call of: (kind, domain, text, address, size).
constexpr llvm::StringLiteral TagFunction = "__keymoat_tag";
constexpr unsigned TagAddressOperand = 3;

/// On a `getelementptr`: its struct's name, which linking would merge with others of its shape.
constexpr llvm::StringLiteral StructMetadata = "keymoat.struct";

/// On a function: the user's -O level for its source file.
constexpr llvm::StringLiteral LevelAttribute = "keymoat-level";

/// On a declaration: the function that the linker binds it to, where that has another name.
constexpr llvm::StringLiteral BoundAttribute = "keymoat-bound-to";

/// On a gated copy: the name of the function that enters it.
constexpr llvm::StringLiteral EntryAttribute = "keymoat-entry";

/// On a call through a gate. Its first operand is the callee, and the rest are the callee's.
constexpr llvm::StringLiteral GateAttribute = "keymoat-gate";

/// The section of the functions that a call through a pointer may reach with the key open.
constexpr llvm::StringLiteral EntriesSection = "keymoat_entries";

/// A unit's code lies between these two symbols.
constexpr llvm::StringLiteral UnitStart = "keymoat.constants", UnitEnd = "_DYNAMIC";

/// A module flag: 1 if the user asked for debug information.
constexpr llvm::StringLiteral KeepDebugFlag = "keymoat.debug";

/// A module flag: "mask" or "encrypt", in a unit that has a codec.
constexpr llvm::StringLiteral CodecFlag = "keymoat.codec";

/// On a function whose stores go through the codec, and on the variable of the secret globals.
constexpr llvm::StringLiteral CodedAttribute = "keymoat-coded", CodedSuffix = ".coded";

/// On a function of runtime/coded/, whose calls and assembly are right as they are.
constexpr llvm::StringLiteral OwnAttribute = "keymoat-own";

/// On a load or store: whether it "must" or "may" touch coded memory, or is "unlikely" to.
constexpr llvm::StringLiteral AccessMetadata = "keymoat.access";

/// The functions of runtime/coded/ that the code generator calls.
constexpr llvm::StringLiteral PrimitivePrefix = "keymoat_primitive_";

bool wantsDebugInformation(const llvm::Module &M);

/// Assembly with no instruction in it, which only holds the optimiser back.
bool isBarrier(const llvm::InlineAsm &Assembly);

bool isTag(const llvm::Instruction &I);

/// Unlike `isIndirectCall`, this holds for a call of an ifunc too.
bool goesThroughPointer(const llvm::CallBase &Call);

/// The source line of `I`, and an error that starts with it.
std::string placeOf(const llvm::Instruction &I);
llvm::Error errorAt(const llvm::Instruction &I, const llvm::Twine &Cause);

/// Reads and verifies bitcode, textual IR, or the bitcode in an envelope.
llvm::Expected<std::unique_ptr<llvm::Module>> readModule(llvm::StringRef Path,
                                                         llvm::LLVMContext &Context);
llvm::Expected<std::unique_ptr<llvm::Module>> readModule(llvm::MemoryBufferRef File,
                                                         llvm::LLVMContext &Context);
/// For modules that Clang or lld has just verified.
void skipVerification();
llvm::Error writeModule(const llvm::Module &M, llvm::StringRef Path);

/// Replaces the file whole, or not at all.
llvm::Error writeFile(llvm::StringRef Path, llvm::function_ref<void(llvm::raw_ostream &)> Write);

/// The `main` of a tool: prints a failure as one line.
int exitStatus(llvm::Error Failure);

} // namespace keymoat
