/* Code has its distance to a variable in it, and from 2.5 MiB on that can spell XRSTOR. So the large
   arrays go after all other variables: jemalloc's map of extents, and those marked LARGE. */
SECTIONS {
  .bss : {
    *(EXCLUDE_FILE(*arena.pic.o) .bss) *(.bss.[!.]*)
    keymoat_large_start = .;
    *(.bss) *(.bss..large)
    keymoat_large_end = .;
  }
}
