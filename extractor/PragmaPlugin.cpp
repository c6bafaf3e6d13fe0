// A Clang plugin that turns `#pragma tainter cryptotag(x)` and its kin into calls of a marker
// function, so that Clang checks the expression and the IR keeps it.

#include "clang/AST/ASTConsumer.h"
#include "clang/Basic/DiagnosticLex.h"
#include "clang/Frontend/CompilerInstance.h"
#include "clang/Frontend/FrontendPluginRegistry.h"
#include "clang/Lex/Preprocessor.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/Process.h"
#include "llvm/Support/Signals.h"

using namespace clang;

namespace {

// `EXPRESSION` stands for the user's tokens. A pointer is passed as it is, with size 0. Anything
// else goes by its address and size; only the arm that is chosen needs to be an lvalue.
constexpr llvm::StringLiteral Marker = R"(
  extern void __keymoat_tag(const char *, const char *, const char *, const volatile void *,
                            unsigned long) __attribute__((__nothrow__));
  MARKER(KIND, DOMAIN, TEXT,
    &__builtin_choose_expr(__builtin_classify_type(EXPRESSION) == 5,
      *(const volatile char *)
        __builtin_choose_expr(__builtin_classify_type(EXPRESSION) == 5, EXPRESSION, 0),
      EXPRESSION),
    __builtin_classify_type(EXPRESSION) == 5 &&
        __builtin_types_compatible_p(__typeof__ EXPRESSION, __typeof__((void)0, EXPRESSION))
      ? 0 : sizeof(__typeof__ EXPRESSION));
)";

StringRef kindOf(const Token &Name) {
  return llvm::StringSwitch<StringRef>(
             Name.is(tok::identifier) ? Name.getIdentifierInfo()->getName() : "")
      .Case("cryptotag", "secret")
      .Case("mxortag", "mxor")
      .Case("publictag", "public")
      .Default("");
}

void complain(Preprocessor &PP, SourceLocation Place, const Twine &Cause) {
  PP.Diag(Place, PP.getDiagnostics().getCustomDiagID(DiagnosticsEngine::Error, "%0"))
      << Cause.str();
}

/// Clang would go on, and report what the tag stands for as well.
[[noreturn]] void refuseLanguage(const Preprocessor &PP, SourceLocation Pragma) {
  const PresumedLoc Place = PP.getSourceManager().getPresumedLoc(Pragma);
  llvm::errs() << Place.getFilename() << ':' << Place.getLine()
               << ": error: keymoat protects only C; move this secret and its code to a C file\n";
  llvm::sys::RunInterruptHandlers();
  llvm::sys::Process::Exit(1, /*NoCleanup=*/true);
}

/// Follows the tokens that the parser sees, to tell where a pragma stands.
struct Position {
  unsigned Depth = 0;
  bool InFunction = false;
  tok::TokenKind Previous = tok::semi;

  void advance(const Token &Next) {
    if (Next.is(tok::l_brace) && Depth++ == 0)
      InFunction = Previous == tok::r_paren || Previous == tok::semi;
    if (Next.is(tok::r_brace) && Depth > 0)
      --Depth;
    if (!Next.isAnnotation())
      Previous = Next.getKind();
  }
};

struct Tag {
  std::string Kind, Domain = "default", Text;
  /// With its parentheses.
  std::vector<Token> Expression;
};

bool hasSideEffect(const Token &Previous, const Token &Next) {
  return Next.isOneOf(tok::plusplus, tok::minusminus, tok::equal, tok::plusequal, tok::minusequal,
                      tok::starequal, tok::slashequal, tok::percentequal, tok::ampequal,
                      tok::pipeequal, tok::caretequal, tok::lesslessequal,
                      tok::greatergreaterequal) ||
         (Next.is(tok::l_paren) && Previous.is(tok::identifier) &&
          !Previous.getIdentifierInfo()->getBuiltinID());
}

llvm::Expected<Tag> parse(Preprocessor &PP) {
  Token Name;
  PP.LexUnexpandedToken(Name);
  Tag Parsed;
  Parsed.Kind = kindOf(Name);
  if (Parsed.Kind.empty())
    return llvm::createStringError("unknown tag '" +
                                   (Name.is(tok::eod) ? "" : PP.getSpelling(Name)) +
                                   "'; expected cryptotag, mxortag or publictag");
  std::vector<Token> &Tokens = Parsed.Expression;
  for (Token Next; PP.Lex(Next), Next.isNot(tok::eod);)
    Tokens.push_back(Next);

  const auto End = Tokens.end();
  if (Parsed.Kind == "secret" && Tokens.size() > 4 && End[-3].is(tok::comma) &&
      End[-2].getIdentifierInfo()) {
    Parsed.Domain = PP.getSpelling(End[-2]);
    Tokens.erase(End - 3, End - 1);
  }
  int Depth = 0;
  bool WellFormed = Tokens.size() > 2 && Tokens.front().is(tok::l_paren);
  for (size_t At = 0; WellFormed && At < Tokens.size(); ++At) {
    Depth += Tokens[At].is(tok::l_paren) - Tokens[At].is(tok::r_paren);
    WellFormed =
        (Depth == 0) == (At + 1 == Tokens.size()) && (Depth != 1 || Tokens[At].isNot(tok::comma));
    if (At > 0 && hasSideEffect(Tokens[At - 1], Tokens[At]))
      return llvm::createStringError("a tag's expression may not call or change anything");
    if (At > 0 && Depth > 0)
      Parsed.Text +=
          (Tokens[At].hasLeadingSpace() && At > 1 ? " " : "") + PP.getSpelling(Tokens[At]);
  }
  if (!WellFormed)
    return llvm::createStringError(
        "expected '" + PP.getSpelling(Name) + "(expression)'" +
        (Parsed.Kind == "secret" ? " or 'cryptotag(expression, domain)'" : ""));
  return Parsed;
}

/// Lexes `Code` as a system header, so that it draws none of the user's warnings.
std::vector<Token> expand(Preprocessor &PP, const std::string &Code, const Tag &Parsed,
                          SourceLocation Pragma) {
  SourceManager &Sources = PP.getSourceManager();
  const FileID File = Sources.createFileID(llvm::MemoryBuffer::getMemBufferCopy(Code, "<tag>"),
                                           SrcMgr::C_System, 0, 0, Sources.getFileLoc(Pragma));
  Lexer Template(File, Sources.getBufferOrFake(File), Sources, PP.getLangOpts());
  const llvm::StringMap<StringRef> Strings = {
      {"KIND", Parsed.Kind}, {"DOMAIN", Parsed.Domain}, {"TEXT", Parsed.Text}};
  std::vector<Token> Tokens;
  for (Token Next; Template.LexFromRawLexer(Next), Next.isNot(tok::eof);) {
    const StringRef Word = Next.is(tok::raw_identifier) ? Next.getRawIdentifier() : "";
    if (Word == "EXPRESSION") {
      llvm::append_range(Tokens, Parsed.Expression);
      continue;
    }
    if (Strings.contains(Word)) {
      Next.startToken();
      Next.setKind(tok::string_literal);
      PP.CreateString('"' + Lexer::Stringify(Strings.at(Word)) + '"', Next);
    } else if (Word == "MARKER") {
      // The call takes the pragma's line.
      Next.setKind(tok::identifier);
      Next.setIdentifierInfo(PP.getIdentifierInfo("__keymoat_tag"));
      Next.setLocation(Pragma);
    } else if (!Word.empty()) {
      PP.LookUpIdentifierInfo(Next);
    }
    Tokens.push_back(Next);
  }
  return Tokens;
}

class TagHandler : public PragmaHandler {
public:
  TagHandler() : PragmaHandler("tainter") {}

  Position Here;

  void HandlePragma(Preprocessor &PP, PragmaIntroducer Pragma, Token &) override {
    if (PP.getLangOpts().CPlusPlus || PP.getLangOpts().ObjC)
      refuseLanguage(PP, Pragma.Loc);
    llvm::Expected<Tag> Parsed = parse(PP);
    if (!Parsed)
      return complain(PP, Pragma.Loc, toString(Parsed.takeError()));
    if (Here.Depth > 0 && !Here.InFunction)
      return complain(PP, Pragma.Loc, "a pragma cannot tag a struct's field; a tag file can");

    std::string Code = ("{" + Marker + "}").str();
    if (Here.Depth == 0)
      Code = "__attribute__((__used__)) static void __keymoat_tags_" +
             std::to_string(++FileScopeTags) + "(void)" + Code;
    else if (llvm::is_contained({tok::r_paren, tok::kw_else, tok::kw_do}, Here.Previous))
      Code = "if (({" + Code + " 0; })) {} else"; // The next statement stays the body.

    const std::vector<Token> Tokens = expand(PP, Code, *Parsed, Pragma.Loc);
    auto Owned = std::make_unique<Token[]>(Tokens.size());
    llvm::copy(Tokens, Owned.get());
    PP.EnterTokenStream(std::move(Owned), Tokens.size(), /*DisableMacroExpansion=*/true,
                        /*IsReinject=*/false);
  }

private:
  unsigned FileScopeTags = 0;
};

/// Sees every pragma that nothing else knows: one that was meant as a tag must not be ignored.
class TypoHandler : public PragmaHandler {
public:
  void HandlePragma(Preprocessor &PP, PragmaIntroducer Pragma, Token &First) override {
    Token Second = First;
    if (First.isNot(tok::eod))
      PP.LexUnexpandedToken(Second);
    const std::string Name = First.is(tok::identifier) ? PP.getSpelling(First) : "";
    if (!kindOf(First).empty() || !kindOf(Second).empty() ||
        StringRef(Name).edit_distance_insensitive("tainter") <= 1)
      complain(PP, Pragma.Loc, "unknown pragma '" + Name + "'; a tag starts '#pragma tainter'");
    else
      PP.Diag(First, diag::warn_pragma_ignored);
  }
};

/// The marker names the user's expression several times. A mistake in it is still one mistake.
class RepeatFilter : public DiagnosticConsumer {
public:
  explicit RepeatFilter(DiagnosticsEngine &Engine)
      : Next(*Engine.getClient()), Owned(Engine.takeClient()) {}

  void HandleDiagnostic(DiagnosticsEngine::Level Level, const Diagnostic &Info) override {
    if (Level != DiagnosticsEngine::Note)
      IsRepeat =
          Info.getLocation().isValid() && !Seen.insert({Info.getID(), Info.getLocation()}).second;
    if (IsRepeat)
      return;
    DiagnosticConsumer::HandleDiagnostic(Level, Info);
    Next.HandleDiagnostic(Level, Info);
  }

  void EndSourceFile() override { Next.EndSourceFile(); }
  void finish() override { Next.finish(); }

private:
  DiagnosticConsumer &Next;
  std::unique_ptr<DiagnosticConsumer> Owned;
  llvm::DenseSet<std::pair<unsigned, SourceLocation>> Seen;
  bool IsRepeat = false;
};

class Plugin : public PluginASTAction {
  std::unique_ptr<ASTConsumer> CreateASTConsumer(CompilerInstance &Compiler, StringRef) override {
    Preprocessor &PP = Compiler.getPreprocessor();
    auto *Tags = new TagHandler; // The preprocessor owns its handlers.
    PP.AddPragmaHandler(Tags);
    PP.AddPragmaHandler(new TypoHandler);
    PP.setTokenWatcher([Tags](const Token &Next) { Tags->Here.advance(Next); });
    Compiler.getDiagnostics().setClient(new RepeatFilter(Compiler.getDiagnostics()));
    return std::make_unique<ASTConsumer>();
  }

  bool ParseArgs(const CompilerInstance &, const std::vector<std::string> &) override {
    return true;
  }

  ActionType getActionType() override { return AddBeforeMainAction; }
};

const FrontendPluginRegistry::Add<Plugin> Registration("keymoat", "reads keymoat's tags");

} // namespace
