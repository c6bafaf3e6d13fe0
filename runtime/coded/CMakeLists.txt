# For each codec, the bitcode and the assembly that keymoat-instrument adds to a unit.
set(sources accesses.c formats.c memory.c numbers.c questions.c scans.c sort.c staging.c
  strings.c system.c)
file(GLOB headers *.h *.inc ../*.h)
set(flags -D_GNU_SOURCE -D_FORTIFY_SOURCE=0 "-I${CMAKE_CURRENT_SOURCE_DIR}/..")
set(c_flags -std=gnu11 -Wall -Wextra -Werror -O2 -fPIC -fno-builtin -fno-vectorize
  -fno-slp-vectorize -fno-unroll-loops -fno-stack-protector -fvisibility=hidden)

foreach(codec mask encrypt)
  string(TOUPPER "CODEC_${codec}" number)
  set(stem "${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${codec}")
  set(parts)
  foreach(source ${sources})
    list(APPEND parts "${codec}-${source}.bc")
    add_custom_command(
      OUTPUT "${codec}-${source}.bc"
      COMMAND "${CMAKE_C_COMPILER}" ${flags} ${c_flags} "-DCODEC=${number}" -emit-llvm -c
              "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${codec}-${source}.bc"
      DEPENDS ${source} ${headers} VERBATIM)
  endforeach()
  add_custom_command(
    OUTPUT "${stem}.bc" "${stem}.s"
    COMMAND "${LLVM_TOOLS_BINARY_DIR}/llvm-link" ${parts} -o "${stem}.bc"
    COMMAND "${CMAKE_C_COMPILER}" ${flags} "-DCODEC=${number}" -E -P
            "${CMAKE_CURRENT_SOURCE_DIR}/${codec}.S" -o "${stem}.s"
    DEPENDS ${parts} ${codec}.S ${headers} VERBATIM)
  add_custom_target(${codec} ALL DEPENDS "${stem}.bc")
endforeach()

# This only tells the linters how the sources are compiled.
add_library(coded OBJECT EXCLUDE_FROM_ALL ${sources})
target_compile_options(coded PRIVATE ${flags} -DCODEC=CODEC_MASK)
