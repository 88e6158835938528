// Allocates at seeded depths, from many goroutines whose stacks grow and move, and through
// callbacks. Each block's size is its number, and the output has runtime.Callers for each number.
package main

/*
#include <stdlib.h>
void *keep(int number);
void *call_back(int number, int depth);
void call_from_thread(int number);
*/
import "C"
import (
	"encoding/json"
	"math/rand"
	"os"
	"runtime"
	"sync"
)

const base = 100000

var expected = map[int][]runtime.Frame{}
var lock sync.Mutex

func note(number int) int {
	pcs := make([]uintptr, 400)
	frames := runtime.CallersFrames(pcs[:runtime.Callers(2, pcs)])
	var list []runtime.Frame
	for more := true; more; {
		var frame runtime.Frame
		frame, more = frames.Next()
		list = append(list, runtime.Frame{Function: frame.Function, File: frame.File, Line: frame.Line})
	}
	lock.Lock()
	expected[number] = list
	lock.Unlock()
	return number
}

func inlined(number int, depth int) { descend(number, depth-1) }

//go:noinline
func descend(number int, depth int) {
	var pad [40]int
	pad[depth%40] = number
	switch {
	case depth <= 0:
		C.keep(C.int(note(number)))
	case number%7 == 0 && depth == 5:
		C.call_back(C.int(note(number+1)), C.int(depth))
	case (number/2+depth)%3 == 0:
		inlined(pad[depth%40], depth)
	default:
		runtime.Gosched()
		descend(number, depth-1)
	}
}

//go:noinline
func grow(depth int) int {
	var pad [200]int
	if depth > 0 {
		pad[depth%200] = grow(depth - 1)
	}
	return pad[depth%200]
}

//export fromC
func fromC(number C.int, depth C.int) {
	grow(100) // moves the stack, under the C frames
	descend(int(number), int(depth)-1)
}

func work(first int, group *sync.WaitGroup) {
	descend(first, rand.New(rand.NewSource(int64(first))).Intn(25))
	group.Done()
}

func main() {
	var group sync.WaitGroup
	for number := base; number < base+1200; number += 2 {
		group.Add(1)
		go work(number, &group)
		if number%200 == 0 {
			runtime.GC()
		}
	}
	group.Wait()
	C.call_from_thread(base + 2000)
	json.NewEncoder(os.Stdout).Encode(expected)
}
