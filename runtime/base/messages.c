// Lines on stderr. Everything here may run in a signal handler.

#include "base.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

void keymoat_say(const char *first, ...) {
  char line[1024] = "keymoat: ";
  size_t length = strlen(line);
  va_list more;
  va_start(more, first);
  for (const char *part = first; part; part = va_arg(more, const char *))
    while (*part && length < sizeof line - 1)
      line[length++] = *part++;
  va_end(more);
  line[length++] = '\n';
  while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
  }
}

void keymoat_die(const char *what) {
  keymoat_say(what, ": ", strerrordesc_np(errno), NULL);
  abort();
}

void keymoat_refuse(const char *subject, const char *cause) {
  keymoat_say(subject, cause, NULL);
  _exit(EXIT_FAILURE);
}

struct hex keymoat_hex(uintptr_t number) {
  struct hex result = {"0x"};
  const int digits = (67 - __builtin_clzl(number | 1)) / 4;
  for (int i = 0; i < digits; i++)
    result.text[2 + i] = "0123456789abcdef"[number >> 4 * (digits - 1 - i) & 15];
  return result;
}

// dladdr knows only exported names, so look in the file. It stays mapped: this is rare.
static const char *function_at(const char *path, uintptr_t offset) {
  const int file = open(path, O_RDONLY | O_CLOEXEC);
  const off_t size = lseek(file, 0, SEEK_END);
  const char *image = mmap(NULL, size, PROT_READ, MAP_PRIVATE, file, 0);
  close(file);
  if (image == MAP_FAILED)
    return NULL;
  const Elf64_Ehdr *header = (const void *)image;
  if (header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr) > (size_t)size)
    return NULL;
  const Elf64_Shdr *sections = (const void *)(image + header->e_shoff);
  for (const Elf64_Shdr *table = sections; table < sections + header->e_shnum; table++) {
    if (table->sh_type != SHT_SYMTAB && table->sh_type != SHT_DYNSYM)
      continue;
    const Elf64_Sym *symbols = (const void *)(image + table->sh_offset);
    for (const Elf64_Sym *each = symbols; each < symbols + table->sh_size / sizeof *each; each++)
      if (ELF64_ST_TYPE(each->st_info) == STT_FUNC && offset - each->st_value < each->st_size)
        return image + sections[table->sh_link].sh_offset + each->st_name;
  }
  return NULL;
}

void keymoat_report_access(const char *outcome, const char *buffer, const void *address,
                           const void *code) {
  Dl_info found = {.dli_fname = "?"};
  struct link_map *unit = NULL;
  const char *function = NULL;
  uintptr_t offset = (uintptr_t)code;
  if (dladdr1(code, &found, (void **)&unit, RTLD_DL_LINKMAP)) {
    offset -= unit->l_addr;
    function = function_at(*unit->l_name ? unit->l_name : "/proc/self/exe", offset);
  }
  const struct hex where = keymoat_hex((uintptr_t)address), within = keymoat_hex(offset);
  keymoat_say(outcome, " of ", buffer ? buffer : "protected memory", " at ", where.text, " by ",
              function ? function : "code", " (", found.dli_fname, "+", within.text, ")", NULL);
}
