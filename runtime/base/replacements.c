// The functions of libc that the runtime stands in for. When it comes in with a hardened library,
// symbol lookup finds libc first, so it rewrites the imports of what is loaded by then.

#include "base.h"

#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <link.h>
#include <string.h>
#include <sys/mman.h>

#pragma GCC visibility push(hidden)
extern struct replacement __start_keymoat_replacements[], __stop_keymoat_replacements[];
#pragma GCC visibility pop

#define FOR_EACH_REPLACEMENT                                                                       \
  for (struct replacement *each = __start_keymoat_replacements;                                    \
       each < __stop_keymoat_replacements; each++)

void *keymoat_next(struct replacement *replacement) {
  if (!replacement->next)
    replacement->next = dlsym(RTLD_NEXT, replacement->name);
  if (!replacement->next) {
    replacement->next = dlsym(dlopen(LIBC_SO, RTLD_LAZY | RTLD_NOLOAD), replacement->name);
    (void)dlerror();
  }
  return replacement->next;
}

static void *replacement_of(const char *name) {
  FOR_EACH_REPLACEMENT
    if (name[0] == each->name[0] && strcmp(name, each->name) == 0)
      return each->ours;
  return NULL;
}

struct redirection {
  void *(*find)(const char *name);
  bool is_within_libc;
};

struct unit {
  uintptr_t base, relro_start, relro_end;
  uintptr_t dynamic[DT_NUM];
  size_t relative;  // So many relocations come first, and name no symbol.
  bool is_writable; // The part that the loader has made read-only is, for now.
};

// NOLINTBEGIN(performance-no-int-to-ptr): ELF gives addresses as integers.

// The loader has relocated the addresses in most dynamic sections, but not in read-only ones.
static const void *table(const struct unit *unit, int tag) {
  return (const void *)(unit->dynamic[tag] + (unit->dynamic[tag] < unit->base ? unit->base : 0));
}

static void set_writable(struct unit *unit, bool is_writable) {
  if (unit->is_writable != is_writable &&
      mprotect((void *)unit->relro_start, unit->relro_end - unit->relro_start,
               is_writable ? READ_WRITE : PROT_READ))
    keymoat_die("cannot take over the program's imports");
  unit->is_writable = is_writable;
}

static void redirect(const struct redirection *wish, struct unit *unit, int tag, int size_tag) {
  const Elf64_Rela *entries = table(unit, tag);
  const Elf64_Sym *symbols = table(unit, DT_SYMTAB);
  const char *names = table(unit, DT_STRTAB);
  for (size_t i = tag == DT_RELA ? unit->relative : 0;
       i < unit->dynamic[size_tag] / sizeof *entries; i++) {
    const unsigned type = ELF64_R_TYPE(entries[i].r_info);
    const Elf64_Sym *symbol = &symbols[ELF64_R_SYM(entries[i].r_info)];
    const bool is_import = (type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
                           (symbol->st_shndx == SHN_UNDEF || wish->is_within_libc);
    void *ours = is_import ? wish->find(names + symbol->st_name) : NULL;
    if (!ours)
      continue;
    const uintptr_t slot = unit->base + entries[i].r_offset;
    if (unit->relro_start <= slot && slot < unit->relro_end)
      set_writable(unit, true);
    *(void **)slot = ours;
  }
}

static void read_dynamic(const Elf64_Dyn *entry, struct unit *unit) {
  for (; entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag < DT_NUM)
      unit->dynamic[entry->d_tag] = entry->d_un.d_val;
    else if (entry->d_tag == DT_RELACOUNT)
      unit->relative = entry->d_un.d_val;
  }
}

static int visit(struct dl_phdr_info *object, size_t size, void *block) {
  (void)size;
  const struct redirection *wish = block;
  if (wish->is_within_libc && strcmp(basename(object->dlpi_name), LIBC_SO) != 0)
    return 0;
  struct unit unit = {.base = object->dlpi_addr};
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &object->dlpi_phdr[i];
    const uintptr_t start = unit.base + segment->p_vaddr;
    if (segment->p_type == PT_GNU_RELRO)
      unit.relro_start = start & -PAGE, unit.relro_end = (start + segment->p_memsz) & -PAGE;
    if (segment->p_type == PT_DYNAMIC)
      read_dynamic((const void *)start, &unit);
  }
  redirect(wish, &unit, DT_JMPREL, DT_PLTRELSZ);
  redirect(wish, &unit, DT_RELA, DT_RELASZ);
  set_writable(&unit, false);
  return 0;
}

// NOLINTEND(performance-no-int-to-ptr)

// A signal handler may call these, and could not look them up.
void keymoat_start_replacements(void) {
  bool comes_first = false;
  FOR_EACH_REPLACEMENT {
    keymoat_next(each);
    comes_first = comes_first || dlsym(RTLD_DEFAULT, each->name) == each->ours;
  }
  keymoat_settings.comes_first = comes_first;
  if (!comes_first)
    keymoat_redirect_imports(replacement_of);
}

void keymoat_redirect_imports(void *(*find)(const char *name)) {
  dl_iterate_phdr(visit, &(struct redirection){find, false});
}

void keymoat_redirect_libc(void *(*find)(const char *name)) {
  dl_iterate_phdr(visit, &(struct redirection){find, true});
}
