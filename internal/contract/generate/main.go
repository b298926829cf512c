// Command generate writes contracts/ from the operations' declarations. Run it from the repository's root.
package main

import (
	"log"
	"os"
	"path/filepath"

	"github.com/tenure/tenure/internal/server"
)

func main() {
	files, err := server.ContractFiles()
	if err != nil {
		log.Fatal(err)
	}
	for name, content := range files {
		if err := os.WriteFile(filepath.Join("contracts", name), content, 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
