// Command generate writes contracts/ from the operations' declarations, and the SDKs'
// methods and types from contracts/. Run it from the repository's root.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/tenure/tenure/internal/op/sdkgen"
	"github.com/tenure/tenure/server"
)

func main() {
	contracts, err := server.ContractFiles()
	if err != nil {
		log.Fatal(err)
	}
	files, err := sdkgen.Files(contracts["openapi.json"], contracts["public-sdk-surface.json"])
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range contracts {
		files[filepath.Join("contracts", name)] = content
	}
	for path, content := range files {
		if err := os.WriteFile(path, content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
