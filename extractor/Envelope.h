// An ELF object that carries bitcode in its `.llvm.lto` section, where lld finds it.
//
// Bare bitcode would break whichever `ar`, `nm` or `strip` a build has chosen, unless it came from
// the same LLVM. The envelope lists the module's symbols for those tools. It has no code, and any
// other linker fails on it, with a symbol whose name says why.
#pragma once

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace keymoat {

/// Normalises a freshly compiled module, and records what linking would lose: struct names, the
/// user's -O level (0 to 3), and whether the user asked for debug information.
llvm::Error prepare(llvm::Module &M, unsigned Level, bool KeepsDebug);

llvm::Error writeEnvelope(const llvm::Module &M, llvm::StringRef Path);

} // namespace keymoat
