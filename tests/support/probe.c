// checkpoint() appends to $PROBE_DUMP the registers, and every resident page that the calling
// thread can read. The kernel honours protection keys, so a page that `write` refuses is out of a
// bug's reach too. This is a plain shared library, so keymoat never sees it.
//
// With $PROBE_CHANGES_ONLY, it leaves out the pages that are as they were at the checkpoint before.
//
// A record is a page's address and then the page. Address 0, alone, ends a checkpoint.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

enum { PAGE = 4096, STACK_SIZE = 1 << 16 };

// The dead frames below the caller are evidence, so the probe has a stack of its own.
__attribute__((used, aligned(PAGE))) static char stack[STACK_SIZE], vector_registers[1 << 14];
__attribute__((used)) static uint64_t general_registers[16];
static char maps[1 << 20];
static int dump = -1, filter[2];

// The hashes depend on the key, so these pages are never dumped.
static _Alignas(PAGE) struct {
  const char *page;
  uint64_t hash;
} earlier[1 << 14];
static int keeps_changes_only;

static int is_as_before(const char *page) {
  uint64_t hash = 0;
  for (int i = 0; i < PAGE; i += sizeof hash) {
    hash = (hash ^ *(const uint64_t *)(page + i)) * 0x9e3779b97f4a7c15;
    hash ^= hash >> 29;
  }
  const size_t at = (uintptr_t)page / PAGE % (sizeof earlier / sizeof *earlier);
  const int is_same = earlier[at].page == page && earlier[at].hash == hash;
  earlier[at].page = page, earlier[at].hash = hash;
  return is_same || (size_t)(page - (char *)earlier) < sizeof earlier ||
         (size_t)(page - stack) < sizeof stack;
}

__attribute__((constructor)) static void open_dump(void) {
  const char *path = getenv("PROBE_DUMP");
  keeps_changes_only = getenv("PROBE_CHANGES_ONLY") != NULL;
  prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0); // Huge pages would make dumps huge.
  if (path && pipe2(filter, O_CLOEXEC) == 0)
    dump = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

static void put(const void *data, size_t size) {
  if (write(dump, data, size) != (ssize_t)size)
    abort();
}

int is_readable(uintptr_t address) {
  char byte = 0; // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return write(filter[1], (const void *)address, 1) == 1 && read(filter[0], &byte, 1) == 1;
}

static void dump_mapping(char *start, const char *end) {
  for (char byte = 0; start < end; start += PAGE) {
    unsigned char resident = 1;
    if (mincore(start, PAGE, &resident) == 0 && !(resident & 1))
      continue;
    if (write(filter[1], start, 1) != 1 || read(filter[0], &byte, 1) != 1)
      return;
    if (keeps_changes_only && is_as_before(start))
      continue;
    put((const void *)&start, sizeof start);
    put(start, PAGE);
  }
}

__attribute__((used)) static void dump_all(void) {
  if (dump < 0)
    return;
  const int file = open("/proc/self/maps", O_RDONLY);
  size_t size = 0;
  for (ssize_t more = 1; more > 0; size += more)
    more = read(file, maps + size, sizeof maps - 1 - size);
  close(file);
  maps[size] = 0;
  for (char *rest = maps, *line = NULL; (line = strsep(&rest, "\n")) && *line;) {
    const uintptr_t start = strtoull(line, &line, 16), end = strtoull(line + 1, &line, 16);
    const int is_library_image = line[2] != 'w' && strstr(line, ".so");
    if (line[1] == 'r' && !is_library_image && !strstr(line, "[v"))
      dump_mapping((char *)start, (char *)end); // NOLINT(performance-no-int-to-ptr)
  }
  put(&(uint64_t){0}, sizeof(uint64_t));
}

__asm__(".text\n"
        ".globl checkpoint\n"
        ".type checkpoint, @function\n"
        "checkpoint:\n"
        ".set slot, 0\n"
        ".irp r, rsp, rax, rbx, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15\n"
        "  mov %\\r, general_registers + slot(%rip)\n"
        "  .set slot, slot + 8\n"
        ".endr\n"
        "  mov $0xe7, %eax\n" // x87, SSE, AVX and AVX-512.
        "  xor %edx, %edx\n"
        "  xsave vector_registers(%rip)\n"
        "  lea stack + 65536(%rip), %rsp\n"
        "  call dump_all\n"
        "  mov general_registers(%rip), %rsp\n"
        "  ret\n");
