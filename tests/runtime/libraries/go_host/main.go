// Goroutines have tiny stacks, and Go interrupts them with signals: to preempt them, to profile
// them, and to change every thread's user. Some are in the library meanwhile.
package main

// #include <unistd.h>
// int sealer_start(void), sealer_work(int), sealer_is_exposed(void);
import "C"

import (
	"fmt"
	"io"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"
)

func work(callsLibrary bool, end time.Time) {
	for time.Now().Before(end) {
		if callsLibrary && C.sealer_work(20000) == 0 {
			panic("the library did no work")
		}
	}
}

func main() {
	if C.sealer_start() == 0 || pprof.StartCPUProfile(io.Discard) != nil {
		panic("cannot start")
	}
	var all sync.WaitGroup
	end := time.Now().Add(time.Second)
	for i := 0; i < 64; i++ {
		all.Add(1)
		go func(callsLibrary bool) {
			defer all.Done()
			work(callsLibrary, end)
		}(i%16 == 0)
	}
	runtime.GC()
	C.setuid(C.getuid())
	all.Wait()
	pprof.StopCPUProfile()
	fmt.Println("exposed:", C.sealer_is_exposed())
}
