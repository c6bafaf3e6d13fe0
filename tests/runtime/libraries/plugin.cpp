// An ordinary plug-in, which the host loads after the runtime has started.
#include <csignal>

extern "C" void install(void (*handler)(int)) { std::signal(SIGUSR1, handler); }

extern "C" int catches(void (*call)(void *, void (*)()), void *keeper) {
  int caught = 0;
  for (int i = 0; i < 20; i++) {
    try {
      call(keeper, [] { throw 1; });
    } catch (int one) {
      caught += one;
    }
  }
  return caught == 20;
}
