# Tools that a machine lacks are installed under .tools, outside the product's go.mod.
TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/bin:$(PATH)

.PHONY: test lint generate

test: ## Run every test against real Postgres and Temporal, which are installed if missing.
	go test -race -count=1 -timeout 15m ./...

lint: $(TOOLS)/bin/golangci-lint ## Run the linters.
	golangci-lint run ./...

generate: ## Rewrite everything that derives from the operations' declarations.
	go run ./internal/contract/generate

$(TOOLS)/bin/golangci-lint:
	scripts/install-tool golangci-lint=2.12.2 github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2
