#include "Modules.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/Verifier.h"
#include "llvm/IRReader/IRReader.h"
#include "llvm/Object/IRObjectFile.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Regex.h"
#include "llvm/Support/SourceMgr.h"

using namespace llvm;

namespace keymoat {

bool wantsDebugInformation(const Module &M) {
  const auto *Flag = mdconst::extract_or_null<ConstantInt>(M.getModuleFlag(KeepDebugFlag));
  return !Flag || !Flag->isZero();
}

bool isBarrier(const InlineAsm &Assembly) {
  static const Regex OnlyComments("^([[:space:]]|#[^\n]*(\n|$)|/\\*[^*]*\\*/)*$");
  return OnlyComments.match(Assembly.getAsmString());
}

bool isTag(const Instruction &I) {
  const auto *Call = dyn_cast<CallBase>(&I);
  return Call && Call->getCalledOperand()->getName() == TagFunction;
}

bool goesThroughPointer(const CallBase &Call) {
  return !Call.isInlineAsm() &&
         !isa<Function>(Call.getCalledOperand()->stripPointerCastsAndAliases());
}

std::string placeOf(const Instruction &I) {
  if (const DILocation *Place = I.getDebugLoc())
    return (Place->getFilename() + ":" + Twine(Place->getLine())).str();
  return (I.getModule()->getSourceFileName() + ", in '" + I.getFunction()->getName() + "'").str();
}

Error errorAt(const Instruction &I, const Twine &Cause) {
  return createStringError(placeOf(I) + ": error: " + Cause);
}

Expected<std::unique_ptr<Module>> readModule(StringRef Path, LLVMContext &Context) {
  const auto File = MemoryBuffer::getFileOrSTDIN(Path);
  if (!File)
    return createStringError(Path + ": error: " + File.getError().message());
  return readModule(**File, Context);
}

Expected<std::unique_ptr<Module>> readModule(MemoryBufferRef File, LLVMContext &Context) {
  const StringRef Path = File.getBufferIdentifier();
  if (File.getBufferSize() == 0)
    return createStringError(Path + ": error: damaged or truncated LLVM IR: the file is empty");
  const auto Enclosed = expectedToOptional(object::IRObjectFile::findBitcodeInMemBuffer(File));
  SMDiagnostic Problem;
  std::unique_ptr<Module> M = parseIR(Enclosed.value_or(File), Problem, Context);
  if (!M) {
    const std::string Line = Problem.getLineNo() > 0 ? ":" + itostr(Problem.getLineNo()) : "";
    return createStringError(Path + Line +
                             ": error: damaged or truncated LLVM IR: " + Problem.getMessage());
  }
  std::string Complaints;
  raw_string_ostream Out(Complaints);
  // The reader has already verified a module that has debug information.
  if (!getDebugMetadataVersionFromModule(*M) && verifyModule(*M, &Out))
    return createStringError(
        Path + ": error: invalid LLVM IR: " + StringRef(Complaints).split('\n').first);
#if LLVM_VERSION_MAJOR < 21
  M->setIsNewDbgInfoFormat(true);
#endif
  return M;
}

void skipVerification() {
  if (cl::Option *Skip = cl::getRegisteredOptions().lookup("disable-auto-upgrade-debug-info"))
    Skip->addOccurrence(0, Skip->ArgStr, "true");
}

Error writeModule(const Module &M, StringRef Path) {
  return writeFile(Path, [&](raw_ostream &Out) { WriteBitcodeToFile(M, Out); });
}

Error writeFile(StringRef Path, function_ref<void(raw_ostream &)> Write) {
  // A build may probe its compiler with `-o /dev/null`, which must not be renamed over.
  const bool InPlace = Path == "-" || (sys::fs::exists(Path) && !sys::fs::is_regular_file(Path));
  // A careless parallel build makes one object twice at once.
  const std::string Draft =
      InPlace ? Path.str() : (Path + ".part" + Twine(sys::Process::getProcessId())).str();
  std::error_code Failure;
  raw_fd_ostream Out(Draft, Failure);
  if (!Failure) {
    Write(Out);
    Path == "-" ? Out.flush() : Out.close();
    Failure = Out.error();
    Out.clear_error();
  }
  if (!Failure && !InPlace)
    Failure = sys::fs::rename(Draft, Path);
  if (!Failure)
    return Error::success();
  if (!InPlace)
    std::ignore = sys::fs::remove(Draft);
  return createStringError(Path + ": error: " + Failure.message());
}

int exitStatus(Error Failure) {
  if (!Failure)
    return 0;
  errs() << toString(std::move(Failure)) << '\n';
  return 1;
}

} // namespace keymoat
