// Command crasher is a job that cannot start.
package main

import (
	"fmt"
	"os"
)

func main() {
	fmt.Println("starting")
	fmt.Fprintln(os.Stderr, "the configuration is missing")
	os.Exit(3)
}
