set(jemalloc "${CMAKE_BINARY_DIR}/../jemalloc")

add_library(runtime OBJECT
  domains/blocks.c domains/holds.c domains/keys.c domains/members.c domains/memory.c
  domains/tables.c gates/calls.S gates/calls.c gates/coroutines.c gates/counts.c gates/frames.S
  gates/gates.S gates/jumps.c gates/locals.c gates/outside.c gates/stacks.c gates/unwind.c
  libc/expressions.c libc/memory_streams.c libc/passwords.c libc/precautions.c libc/scratch.c
  libc/random.c libc/results.c libc/sort.c libc/streams.c libc/strings.c
  memory/allocators.c memory/arenas.c memory/bins.c memory/blocks.c memory/heap.c
  memory/labels.c memory/locks.c memory/mappings.c memory/page_map.c memory/pages.c memory/places.c
  memory/questions.S memory/scopes.c memory/shadows.c
  process/alternate_stacks.c process/audit.c process/crashes.c process/faults.c process/filters.c
  process/handlers.c process/limits.c process/messages.c process/one_thread.c
  process/replacements.c process/signals.c process/start.c process/threads.c)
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
  COMMAND llvm-objcopy-19 --wildcard "--remove-section=*.init_array*"
          --redefine-sym=mmap=keymoat_map_own "${jemalloc}/libjemalloc.a" lazy.a
  COMMAND ld.lld-19 -r -o runtime.all.o -T "${CMAKE_CURRENT_SOURCE_DIR}/large_last.ld"
          "$<TARGET_OBJECTS:runtime>" lazy.a
  COMMAND llvm-objcopy-19 --localize-hidden --wildcard "--localize-symbol=keymoat_*"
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
