// Takes over a function of libc where symbol lookup does not: when the runtime comes in with a
// hardened library, libc is found first. Objects that are loaded later keep libc's function.

#include "runtime.h"

#include <link.h>
#include <string.h>
#include <sys/mman.h>

struct takeover {
  const char *name;
  uintptr_t function;
};

struct unit {
  uintptr_t base, sealed_start, sealed_end;
  uintptr_t dynamic[DT_NUM];
};

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as integers.

// The loader has relocated the addresses in most dynamic sections, but not in read-only ones.
static const void *table(const struct unit *unit, int tag) {
  return (const void *)(unit->dynamic[tag] + (unit->dynamic[tag] < unit->base ? unit->base : 0));
}

static void redirect(const struct unit *unit, int tag, int size_tag, const struct takeover *wish) {
  const Elf64_Rela *entries = table(unit, tag);
  const Elf64_Sym *symbols = table(unit, DT_SYMTAB);
  const char *names = table(unit, DT_STRTAB);
  for (size_t i = 0; i < unit->dynamic[size_tag] / sizeof *entries; i++) {
    const unsigned type = ELF64_R_TYPE(entries[i].r_info);
    if ((type != R_X86_64_JUMP_SLOT && type != R_X86_64_GLOB_DAT) ||
        strcmp(names + symbols[ELF64_R_SYM(entries[i].r_info)].st_name, wish->name) != 0)
      continue;
    const uintptr_t slot = unit->base + entries[i].r_offset;
    void *page = (void *)(slot & -PAGE);
    const bool is_sealed = unit->sealed_start <= slot && slot < unit->sealed_end;
    if (is_sealed && mprotect(page, PAGE, PROT_READ | PROT_WRITE))
      keymoat_die("cannot take over the program's signal handlers");
    *(uintptr_t *)slot = wish->function;
    if (is_sealed && mprotect(page, PAGE, PROT_READ))
      keymoat_die("cannot seal the program's imports again");
  }
}

static int visit(struct dl_phdr_info *object, size_t size, void *wish) {
  (void)size;
  struct unit unit = {.base = object->dlpi_addr};
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    const uintptr_t start = unit.base + segment->p_vaddr;
    if (segment->p_type == PT_GNU_RELRO)
      unit.sealed_start = start & -PAGE, unit.sealed_end = (start + segment->p_memsz) & -PAGE;
    if (segment->p_type == PT_DYNAMIC)
      for (const Elf64_Dyn *entry = (const void *)start; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag < DT_NUM)
          unit.dynamic[entry->d_tag] = entry->d_un.d_val;
  }
  redirect(&unit, DT_JMPREL, DT_PLTRELSZ, wish);
  redirect(&unit, DT_RELA, DT_RELASZ, wish);
  return 0;
}

// NOLINTEND(performance-no-int-to-ptr)

void keymoat_take_over(const char *name, uintptr_t function) {
  dl_iterate_phdr(visit, &(struct takeover){name, function});
}
