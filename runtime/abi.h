// What instrumented code calls. Programs do not include this.
#pragma once

#include <regex.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#pragma GCC visibility push(default)

// A set of domains, which has a key, a heap and a stack. Its number is in the top byte, so that it
// can share a register with an address. Label 0 is the empty set, which every gate opens; a program
// with one domain uses no other.
typedef uint64_t keymoat_label;

// The process's label for a `set` of a unit's domains, which has a bit for each of `names`. A space
// follows each name. Units that have the same name for a domain share it.
keymoat_label __keymoat_add_label(const char *names, uint32_t set);

// Code on the other side of a gate. Its arguments and results are in `block`, in ordinary memory.
// What it returns says where it ended, and is no secret.
typedef uint32_t keymoat_body(void *block);

// Opens `label` and its subsets, runs `body` on its stack, clears the registers, and closes. During
// another gate of the same thread, it opens that one's domains too.
uint32_t __keymoat_enter(keymoat_body *body, void *block, keymoat_label label);
// The reverse gate: from inside a gate, runs `body` on the ordinary stack with the key closed.
uint32_t __keymoat_leave(keymoat_body *body, void *block);

// gates/calls.S has each gate again for a callee that takes its arguments in registers:
// __keymoat_enter_call_BITS (for label 0), __keymoat_enter_label_call_BITS and
// __keymoat_stay_open_call_BITS, by the width of its result, and __keymoat_leave_call_COUNT, by the
// number of its arguments.

// A question about an address, whose answer stands while the memory there lives and the caller
// stays on its side. It is asked on hot paths, so its caller need not save registers. The
// instrumenter has a list of these.
#define KEYMOAT_QUESTION __attribute__((preserve_most))

// 0 for ordinary memory, and -1 for what the caller's gate has opened. Otherwise, one more than the
// number of its label.
KEYMOAT_QUESTION int __keymoat_is_protected(const void *address);
// It gives 0 for any address outside these bounds, and `__keymoat_blocks` lie within them.
extern struct keymoat_span {
  _Atomic(uintptr_t) start, end;
} __keymoat_protected_span;
// The label that has the domains of `label`, and those of the memory at `witness`.
KEYMOAT_QUESTION keymoat_label __keymoat_widen(keymoat_label label, const void *witness);

// Whether the reverse gate would close anything.
int __keymoat_can_leave(void);

// For a library function that is given a protected pointer where it expects none. If the first
// holds, the function runs again through the second, inside which the reverse gate does nothing.
int __keymoat_needs_key(const void *argument);
uint32_t __keymoat_stay_open(keymoat_body *body, void *block, keymoat_label label);
// Around a call that gives a hardened library such a pointer, with the same effect. Outside a gate
// they do nothing.
void __keymoat_begin_lending(const void *unused);
void __keymoat_end_lending(const void *unused);

// The unit that has `inside` in it opens the key for itself. Any other code is outside. Its
// libraries must have the summaries that it was hardened for.
void __keymoat_note_unit(const char *inside);
KEYMOAT_QUESTION int __keymoat_is_outside(const void *code);

// An ordinary copy of `buffer`, if that is protected and `callback` was not hardened for it.
void *__keymoat_lend(void *buffer, size_t size, const void *callback);
void __keymoat_take_back(void *buffer, void *copy, size_t size);

// For a result that outside code reads: a short-lived ordinary copy of up to 64 protected bytes.
void *__keymoat_show(void *bytes, size_t size);

// Puts such a copy, of any size, in place of `*bytes`. Either argument may be null.
void __keymoat_export(void **bytes, const size_t *size);

// Where the next frame goes on each of a thread's stacks, while it is not running there.
struct keymoat_stacks {
  char *protected_top;
  char *ordinary_top;
  char *locals_top;
  struct stacks *owner;
};

// A function saves the tops when it starts, and restores them when it returns or `setjmp` does.
void __keymoat_save_stacks(struct keymoat_stacks *saved);
void __keymoat_restore_stacks(const struct keymoat_stacks *saved);
void *__keymoat_protected_local(size_t size, size_t alignment, keymoat_label label);
// Only inside a gate.
void *__keymoat_ordinary_local(size_t size, size_t alignment);
// The same inside a gate. Outside, the variable's own place, `local`.
void *__keymoat_either_local(size_t size, size_t alignment, void *local);
// Code may do that by itself, through the fields that layout.h places.
extern _Thread_local struct thread __keymoat_thread;

// This thread's copy of a secret variable, which `slot` remembers. `initial` may be null.
void *__keymoat_thread_variable(void **slot, size_t size, size_t alignment, const void *initial,
                                keymoat_label label);

// Starts the process's one runtime. A constructor calls it, and so does whatever needs it earlier.
void __keymoat_start(void);

// Each unit calls one of these when it is loaded. Where secrets have no protection key, the first
// keeps the process to one thread.
void __keymoat_admit(const char *unused);
void __keymoat_admit_any_threads(const char *unused);

// An audit build steps over blocked accesses, and logs them with the names of their buffers.
void __keymoat_audit(const char *unused);
// A `size` of 0 stands for that of a heap block.
void __keymoat_name(const void *start, size_t size, const char *name);
// Accesses by the shared library with this file name are stepped over.
void __keymoat_grant(const char *library);

// A unit's secret globals, on pages of their own. The first and the last page are guards.
void __keymoat_protect_globals(void *start, size_t size, keymoat_label label);

// A linker set has moved among those globals. These are the bounds of what is left in its section.
void __keymoat_check_set(const char *start, const char *stop, const char *section);

// The label of what the functions below allocate. It is set only around one call. While it is 0, a
// block that is resized keeps its label.
extern _Thread_local keymoat_label __keymoat_new_label __attribute__((tls_model("initial-exec")));

// Ends the process if `pointer` leads to protected memory that this label does not open.
void __keymoat_expect_label(const void *pointer);

// libc's functions, giving protected memory.
void *__keymoat_malloc(size_t size);
void *__keymoat_calloc(size_t count, size_t size);
void *__keymoat_realloc(void *block, size_t size);
void *__keymoat_reallocarray(void *block, size_t count, size_t size);
void *__keymoat_aligned_alloc(size_t alignment, size_t size);
int __keymoat_posix_memalign(void **block, size_t alignment, size_t size);
void *__keymoat_valloc(size_t size);
void *__keymoat_pvalloc(size_t size);
void __keymoat_free(void *block);
size_t __keymoat_malloc_usable_size(void *block);
void *__keymoat_mmap(void *hint, size_t size, int permissions, int flags, int file, off_t offset);
void *__keymoat_mremap(void *start, size_t old_size, size_t size, int flags, ...);
int __keymoat_munmap(void *start, size_t size);
int __keymoat_mprotect(void *start, size_t size, int permissions);
char *__keymoat_realpath(const char *path, char *resolved);
char *__keymoat_getpass(const char *prompt);
char *__keymoat_inet_ntoa(uint32_t address);
struct tm *__keymoat_gmtime(const time_t *time);
struct tm *__keymoat_localtime(const time_t *time);
FILE *__keymoat_open_memstream(char **text, size_t *size);
FILE *__keymoat_fmemopen(void *buffer, size_t size, const char *mode);
FILE *__keymoat_fopencookie(void *cookie, const char *mode, cookie_io_functions_t functions);
// Only `text` and `size` themselves may be in protected memory.
FILE *__keymoat_open_ordinary_memstream(char **text, size_t *size);

// Around a call of libc: what that allocates is protected, or else is wiped when it frees it.
void __keymoat_protect_scratch(const void *unused);
void __keymoat_wipe_scratch(const void *unused);
void __keymoat_end_scratch(const void *unused);

void *__keymoat_domain_malloc(uint64_t domain, size_t size);
void *__keymoat_domain_map(uint64_t domain, void *hint, size_t size, int permissions, int flags,
                           int file, int64_t offset);

// The same for a library's own allocator.
void *__keymoat_recallocarray(void *block, size_t old_count, size_t count, size_t size);
void *__keymoat_resize(void *block, size_t old_size, size_t size);
// For a pool, which does not get the block back when it is destroyed.
void *__keymoat_pool_malloc(void *pool, size_t size);
// For a function that would change a block's permissions. It gives 0.
int __keymoat_keep_permissions(void *block);
void *__keymoat_memdup(const void *data, size_t size);
// The blocks that must go back to the runtime: those of the protected heap, and records with
// shadows.
extern struct keymoat_blocks {
  struct keymoat_bounds {
    atomic_size_t size; // Set last, and read first.
    char *start;
  } heap, records;
} __keymoat_blocks;

// Reserves the addresses for records with shadows now, before any seccomp filter or limit.
void __keymoat_expect_shadows(const char *unused);
// A zeroed, ordinary record, whose secret fields are at the same offsets in a protected shadow.
void *__keymoat_malloc_with_shadow(size_t size);
void *__keymoat_calloc_with_shadow(size_t count, size_t size);
// Where a secret field really is. In a record that has no shadow, it stays where it is.
KEYMOAT_QUESTION void *__keymoat_shadow(void *field);
void __keymoat_copy_shadow(void *to, void *from, size_t size);
void __keymoat_wipe_shadow(void *start, size_t size);
void __keymoat_fill_shadow(void *start, int byte, size_t size);

// A thread's allocation scopes, one bit each. The first returns them as they were.
uint64_t __keymoat_change_scopes(uint64_t kept, uint64_t added);
int __keymoat_in_scope(uint64_t scopes);

// For a `jmp_buf` or a `ucontext_t` in protected memory.
int __keymoat_setjmp(void *place);
int __keymoat_bsd_setjmp(void *place);
int __keymoat_sigsetjmp(void *place, int saves_mask);
int __keymoat_getcontext(void *context);

// These are called inside a gate.
char *__keymoat_strdup(const char *text);
char *__keymoat_strndup(const char *text, size_t most);
int __keymoat_asprintf(char **text, const char *format, ...);
int __keymoat_vasprintf(char **text, const char *format, va_list arguments);
int __keymoat_asprintf_chk(char **text, int level, const char *format, ...);
int __keymoat_vasprintf_chk(char **text, int level, const char *format, va_list arguments);
ssize_t __keymoat_getline(char **line, size_t *size, FILE *stream);
ssize_t __keymoat_getdelim(char **line, size_t *size, int delimiter, FILE *stream);
void __keymoat_qsort(void *items, size_t count, size_t size,
                     int (*compare)(const void *, const void *));
void __keymoat_qsort_r(void *items, size_t count, size_t size,
                       int (*compare)(const void *, const void *, void *), void *argument);
int __keymoat_regexec(const regex_t *expression, const char *text, size_t count,
                      regmatch_t *matches, int flags);
int __keymoat_ungetc(int byte, FILE *stream);
int __keymoat_mbtowc(wchar_t *character, const char *text, size_t most);
int __keymoat_mblen(const char *text, size_t most);
void __keymoat_srandom(unsigned seed);
long __keymoat_random(void);
int __keymoat_rand(void);
int __keymoat_putenv(char *entry);
void __keymoat_openlog(const char *name, int options, int facility);

// Gives a stream a protected buffer. Null means stdin, or for a new stream that opening it failed.
void __keymoat_protect_stream(FILE *stream);
void __keymoat_protect_new_stream(FILE *stream);
// Gives it an ordinary buffer again, with no more in it than has yet to be read.
void __keymoat_release_stream(FILE *stream);
// These read nothing ahead.
int __keymoat_fseek(FILE *stream, long offset, int whence);
int __keymoat_fsetpos(FILE *stream, const fpos_t *position);
// Null means stdin.
int __keymoat_stream_is_protected(FILE *stream);
// Makes stdin unbuffered.
void __keymoat_stop_reading_ahead(const char *unused);
// Wipes what has been read from a protected buffer. Null means stdin.
void __keymoat_forget_input(FILE *stream);
// Flushes a stream and wipes its buffer.
void __keymoat_drain_stream(FILE *stream);
void __keymoat_drain_stdout(const void *unused);
void __keymoat_drain_stderr(const void *unused);

#pragma GCC visibility pop
