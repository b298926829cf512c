// Command dbos is the benchmarks' peer: POST /run?steps=N runs a DBOS workflow of N steps and answers when it has ended.
//
//	dbos DATABASE_URL HOST:PORT
package main

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"strconv"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
)

func count(ctx dbos.Context, steps int) (n int, err error) {
	for n < steps && err == nil {
		n, err = dbos.RunAsStep(ctx, func(context.Context) (int, error) { return n + 1, nil })
	}
	return n, err
}

func main() { log.Fatal(serve(os.Args[1], os.Args[2])) }

func serve(databaseURL, address string) error {
	ctx, err := dbos.NewContext(context.Background(), dbos.Config{AppName: "peer", DatabaseURL: databaseURL, Logger: slog.New(slog.DiscardHandler)})
	if err != nil {
		return err
	}
	dbos.RegisterWorkflow(ctx, count)
	if err := dbos.Launch(ctx); err != nil {
		return err
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return err
	}
	fmt.Println("listening")
	return http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		steps, _ := strconv.Atoi(r.FormValue("steps"))
		var done int
		workflow, err := dbos.RunWorkflow(ctx, count, steps)
		if err == nil {
			done, err = workflow.GetResult()
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		fmt.Fprint(w, done)
	}))
}
