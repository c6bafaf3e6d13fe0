/* keymoat's tags as macros. Under any other compiler they vanish. */
#ifndef KEYMOAT_H
#define KEYMOAT_H

#ifdef __KEYMOAT__
#define KEYMOAT_PRAGMA_(...) _Pragma(#__VA_ARGS__)
#else
#define KEYMOAT_PRAGMA_(...)
#endif

/* A secret. A second argument names its domain. */
#define KEYMOAT_CRYPTOTAG(...) KEYMOAT_PRAGMA_(tainter cryptotag(__VA_ARGS__))

/* Plaintext or ciphertext. */
#define KEYMOAT_MXORTAG(x) KEYMOAT_PRAGMA_(tainter mxortag(x))

/* Derived from a key, yet public: a signature, a MAC, a public key. */
#define KEYMOAT_PUBLICTAG(x) KEYMOAT_PRAGMA_(tainter publictag(x))

#endif
