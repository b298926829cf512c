// Saves a file as a run's artifact, which is the one transfer that the Go SDK has.
package main

import (
	"context"
	"fmt"
	"log"
	"os"

	tenure "github.com/tenure/tenure/sdk/go"
)

func main() {
	working, stop := context.WithCancel(context.Background())
	err := tenure.Worker{}.Run(working, tenure.NewHandler("save", tenure.Options{}, func(ctx *tenure.Context, _ any) (any, error) {
		defer stop()
		file, err := os.Open(os.Args[1])
		if err != nil {
			return nil, err
		}
		defer file.Close()
		saved, err := tenure.SaveArtifact(ctx, "large", "", file)
		fmt.Println(saved.SHA256, err)
		return nil, err
	}))
	if err != nil {
		log.Fatal(err)
	}
	status, _ := os.ReadFile("/proc/self/status")
	fmt.Printf("%s", status)
}
