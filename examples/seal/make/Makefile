# make CC=keymoat-cc LDFLAGS=--keymoat-tags=../tags.toml

VPATH = ../src
CFLAGS = -O2

seal: main.o cipher.o
	$(CC) $(LDFLAGS) $^ -o $@

clean:
	rm -rf seal seal.keymoat *.o
