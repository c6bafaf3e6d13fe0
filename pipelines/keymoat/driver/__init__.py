"""keymoat-cc, which compiles to bitcode and hardens when it links."""
