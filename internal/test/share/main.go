// Share runs a command, usually "go test", whose test binaries then share one Postgres,
// one Temporal and one build of each program and package.
package main

import (
	"fmt"
	"os"

	"github.com/tenure/tenure/internal/test/testkit"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: share COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	if err := testkit.Share(os.Args[1], os.Args[2:]...); err != nil {
		fmt.Fprintln(os.Stderr, "share:", err)
		os.Exit(1)
	}
}
