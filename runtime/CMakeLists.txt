set(jemalloc "${CMAKE_BINARY_DIR}/../jemalloc")
set(objcopy "${LLVM_TOOLS_BINARY_DIR}/llvm-objcopy")

file(GLOB sources CONFIGURE_DEPENDS */*.c */*.S)
add_library(runtime OBJECT ${sources})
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
