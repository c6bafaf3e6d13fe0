CFLAGS = -O2 -MMD

seal: main.o libcipher.a
	$(CC) $(LDFLAGS) $^ -o $@

libcipher.a: cipher.o invert.o
	$(AR) rcs $@ $^
