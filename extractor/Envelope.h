// An ELF object that carries bitcode in its `.llvm.lto` section, where lld finds it.
//
// Bare bitcode would break whichever `ar`, `nm` or `strip` a build has chosen, unless it came from
// the same LLVM. The envelope lists the module's symbols for those tools. It has no code, and any
// other linker fails on it, with a symbol whose name says why.
#pragma once

#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"

namespace keymoat {

/// Gives hand-written IR the target that it leaves out.
void assumeTarget(llvm::Module &M);

llvm::Error writeEnvelope(const llvm::Module &M, llvm::StringRef Path);

} // namespace keymoat
