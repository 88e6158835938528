// resolve and logLine never free their C strings.
package main

// #include <string.h>
// #include <stdlib.h>
import "C"
import (
	"os"
	"strings"
)

func resolve(s string) { C.strlen(C.CString(s)) }
func logLine(s string) { C.strlen(C.CString(s[:100])) }
func main() {
	s := strings.Repeat("x", 1000)
	for i := 0; i < 20000; i++ {
		resolve(s)
		logLine(s)
	}
	if len(os.Args) < 2 {
		C.exit(0)
	}
}
