set(jemalloc "${CMAKE_BINARY_DIR}/../jemalloc")
set(objcopy "${LLVM_TOOLS_BINARY_DIR}/llvm-objcopy")

add_library(runtime OBJECT
  base/kernel.c base/layers.c base/messages.c base/replacements.c base/settings.c base/summaries.c
  seals/calls.S seals/choice.c seals/cipher.c seals/forks.c seals/idle.c seals/ranges.c
  seals/records.c seals/shares.c seals/threads.c seals/vault.c seals/window.c
  backend/choice.c backend/cipher_key.c backend/counts.c backend/holds.c backend/interruptions.S
  backend/keys.c backend/one_thread.c backend/spans.c
  pages/globals.c pages/labels.c pages/locks.c pages/nonces.c pages/page_map.c pages/pages.c
  pages/places.c
  gates/calls.S gates/calls.c gates/coding.c gates/coroutines.c gates/gates.S gates/locals.c
  gates/outside.c gates/questions.S gates/sealing.c gates/shelter.c gates/stacks.c gates/threads.c
  gates/unwind.c
  heap/allocators.c heap/arenas.c heap/bins.c heap/blocks.c heap/expectations.c heap/heap.c
  heap/mappings.c heap/scopes.c heap/shadows.c heap/stages.c heap/thread_variables.c
  domains/blocks.c domains/holds.c domains/keys.c domains/members.c domains/memory.c
  domains/tables.c
  signals/alternate_stacks.c signals/audit.c signals/crashes.c signals/delivery.c signals/faults.c
  signals/frames.S signals/futexes.c signals/handlers.c signals/paging.c signals/system_calls.c
  signals/transfers.c
  libc/expressions.c libc/filters.c libc/frames.S libc/jumps.c libc/limits.c libc/memory_streams.c
  libc/passwords.c libc/precautions.c libc/random.c libc/results.c libc/scratch.c libc/sort.c
  libc/descriptors.c libc/sealed_filters.c libc/sealing.c libc/streams.c libc/strings.c libc/threads.c)
target_include_directories(runtime PRIVATE .)
target_compile_definitions(runtime PRIVATE _GNU_SOURCE _FORTIFY_SOURCE=0)
target_compile_options(runtime PRIVATE
  -O2 -flto -fno-plt -fvisibility=hidden -fstack-clash-protection)
target_include_directories(runtime SYSTEM PRIVATE "${jemalloc}/include")

# A program gets the runtime as one object, and exports it to the hardened libraries that it loads.
set(object "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/runtime.o")
add_custom_command(
  OUTPUT "${object}"
  # Without its constructor, jemalloc starts when a program first needs it. Its tables count as
  # the runtime's own.
  COMMAND "${objcopy}" --wildcard "--remove-section=*.init_array*"
          --redefine-sym=mmap=keymoat_map_own "${jemalloc}/libjemalloc.a" lazy.a
  COMMAND "${LLVM_TOOLS_BINARY_DIR}/ld.lld" -r -o runtime.all.o -T "${CMAKE_CURRENT_SOURCE_DIR}/large_last.ld"
          "$<TARGET_OBJECTS:runtime>" lazy.a
  COMMAND "${objcopy}" --localize-hidden --wildcard "--localize-symbol=keymoat_*"
          "--localize-symbol=!keymoat_domain_*" runtime.all.o "${object}"
  DEPENDS runtime "$<TARGET_OBJECTS:runtime>" "${jemalloc}/libjemalloc.a" large_last.ld
  COMMAND_EXPAND_LISTS VERBATIM)

# A hardened library needs this one, for hosts that were not hardened. One runtime serves the
# process, so it is never unloaded.
add_library(keymoat SHARED "${object}")
set_target_properties(keymoat PROPERTIES LINKER_LANGUAGE C SOVERSION 1)
target_link_options(keymoat PRIVATE -Wl,-z,now,-z,nodelete,-z,defs)

configure_file(keymoat.pc "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/pkgconfig/keymoat.pc" COPYONLY)
configure_file(include/keymoat_domains.h
               "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/include/keymoat_domains.h" COPYONLY)

add_subdirectory(coded)
