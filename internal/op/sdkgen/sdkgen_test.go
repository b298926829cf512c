package sdkgen_test

import (
	"context"
	"log/slog"
	"os"
	"testing"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/op/contract"
	"github.com/tenure/tenure/internal/op/limits"
	"github.com/tenure/tenure/internal/op/sdkgen"
	. "github.com/tenure/tenure/internal/test/testkit"
	"github.com/tenure/tenure/server"
)

func TestCommittedSDKsAreThoseOfTheContract(t *testing.T) {
	contracts, err := server.ContractFiles()
	Check(t, err)
	files, err := sdkgen.Files(contracts["openapi.json"], contracts["public-sdk-surface.json"])
	Check(t, err)
	for path, want := range files {
		if got, _ := os.ReadFile(Root(path)); string(got) != string(want) {
			t.Errorf("%s is out of date: run make generate", path)
		}
	}
}

type Link struct {
	From  string `json:"from" doc:"Ends a comment: */, and a docstring: \"\"\""`
	Not   *Link  `json:"not,omitzero"`
	Label string `json:"label,omitzero"`
}

type Estimate struct {
	Cost int `json:"cost"`
}

type linkInput struct {
	Shelf string `json:"shelf"`
	op.DryRun
	Link
}

func TestMarksKeywordsUploadsAndDryRunsReachBothSDKs(t *testing.T) {
	link := func(context.Context, *op.Call, linkInput) (Link, error) { return Link{}, nil }
	plan := func(context.Context, *op.Call, linkInput) (Estimate, error) { return Estimate{}, nil }
	r := op.NewRegistry(limits.Default(), slog.New(slog.DiscardHandler))
	Check(t, r.Add(op.Group("links",
		op.Define(op.Spec{
			ID: "add_link", Route: "POST /v1/{shelf}/links", Status: 202, Summary: "Add.",
			Needs: authz.Credential, Effect: op.Keyed, Stability: op.Preview,
		}, link, op.Plans(plan)),
		op.Define(op.Spec{
			ID: "send_link", Route: "POST /v1/{shelf}/files", Upload: op.Multipart, Summary: "Send.",
			Needs: authz.Credential, Effect: op.Unsafe, Stability: op.Deprecated, ReplacedBy: "add_link",
		}, link),
	)...))
	documents, err := contract.Build(r)
	Check(t, err)
	files, err := sdkgen.Files(documents.OpenAPI, documents.Catalog)
	Check(t, err)

	for path, parts := range map[string][]string{
		"python/src/tenure/models.py":   {`"from": "str"`, "class Link(_LinkKeywords, _LinkOptionalKeywords, total=False):"},
		"python/src/tenure/_catalog.py": {`upload="multipart/form-data"`, `replaced_by="add_link"`},
		"python/src/tenure/_operations.py": {
			"from_: str,", `"from": from_,`, `\"\"\"`, "upload: Content,", "Preview: this may change", "Deprecated: use add_link",
			"dry_run: Literal[True],", ") -> models.Estimate: ...",
		},
		"typescript/src/models.ts": {`*\/`, "not?: Link;"},
		"typescript/src/operations.ts": {
			"@experimental", "@deprecated Use addLink.",
			"request: models.AddLinkParams & { dry_run: true }, options?: CallOptions): Promise<models.Estimate>;",
			"sendLink(shelf: string, upload: Content, request: models.SendLinkParams, options?: UploadOptions)",
		},
	} {
		Contains(t, string(files["sdk/"+path]), parts...)
	}
}
