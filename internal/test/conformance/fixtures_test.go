//go:build conformance

package conformance

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	. "github.com/tenure/tenure/internal/test/testkit"
)

// fixtures adds what the runner expects of every server and Tenure has no use for: prompts, media and the like.
type fixtures struct {
	*mcp.Server
	listed []*mcp.Tool
}

func addFixtures(server *mcp.Server) {
	f := &fixtures{Server: server}
	f.addContentTools()
	f.addAskingTools()
	f.addResources()
	f.addPrompts()
	for _, name := range taskFixtures {
		f.listed = append(f.listed, &mcp.Tool{Name: name, Description: "A real run.", InputSchema: Object{"type": "object"}})
	}
	// Some come from a map, and every process must list the same order.
	slices.SortFunc(f.listed, func(a, b *mcp.Tool) int { return cmp.Compare(a.Name, b.Name) })
	server.AddReceivingMiddleware(f.middleware)
}

func (f *fixtures) middleware(next mcp.MethodHandler) mcp.MethodHandler {
	return func(ctx context.Context, method string, request mcp.Request) (mcp.Result, error) {
		switch r := request.(type) {
		case *mcp.CompleteRequest:
			return &mcp.CompleteResult{Completion: mcp.CompletionResultDetails{Values: []string{}}}, nil
		case *mcp.CallToolRequest:
			if slices.Contains(taskFixtures, r.Params.Name) {
				return callTaskFixture(ctx, next, r)
			}
		}
		result, err := next(ctx, method, request)
		switch r := result.(type) {
		case *mcp.ListToolsResult:
			r.Tools = slices.Concat(f.listed, r.Tools)
		case *mcp.DiscoverResult:
			r.Capabilities.Completions, r.Capabilities.Prompts = &mcp.CompletionCapabilities{}, &mcp.PromptCapabilities{}
		}
		return result, err
	}
}

type handler = func(*mcp.CallToolRequest) (*mcp.CallToolResult, error)

func (f *fixtures) tool(name, schema string, h handler) {
	t := &mcp.Tool{Name: name, Description: "A fixture.", InputSchema: json.RawMessage(cmp.Or(schema, `{"type":"object"}`))}
	f.listed = append(f.listed, t)
	f.AddTool(t, func(_ context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) { return h(r) })
}

func text(format string, args ...any) *mcp.TextContent {
	return &mcp.TextContent{Text: fmt.Sprintf(format, args...)}
}

func says(content ...mcp.Content) (*mcp.CallToolResult, error) {
	return &mcp.CallToolResult{Content: content}, nil
}

func picture() *mcp.ImageContent {
	var encoded bytes.Buffer
	_ = png.Encode(&encoded, image.NewGray(image.Rect(0, 0, 1, 1)))
	return &mcp.ImageContent{MIMEType: "image/png", Data: encoded.Bytes()}
}

func embedded(uri string) *mcp.EmbeddedResource {
	return &mcp.EmbeddedResource{Resource: &mcp.ResourceContents{URI: uri, MIMEType: "text/plain", Text: "Embedded."}}
}

func (f *fixtures) addContentTools() {
	f.tool("test_header", `{"type":"object","properties":{"region":{"type":"string","x-mcp-header":"Region"}}}`,
		func(*mcp.CallToolRequest) (*mcp.CallToolResult, error) { return says(text("Routed.")) })
	for name, content := range map[string][]mcp.Content{
		"test_simple_text":            {text("Some text.")},
		"test_logging_tool":           {text("Nothing was logged.")},
		"test_image_content":          {picture()},
		"test_audio_content":          {&mcp.AudioContent{MIMEType: "audio/wav", Data: []byte("RIFF\x04\x00\x00\x00WAVE")}},
		"test_embedded_resource":      {embedded("test://embedded-resource")},
		"test_multiple_content_types": {text("Three kinds."), picture(), embedded("test://mixed-content-resource")},
	} {
		f.tool(name, "", func(*mcp.CallToolRequest) (*mcp.CallToolResult, error) { return says(content...) })
	}
	f.tool("greet", "", func(r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return says(text("Hello, %s!", strings.Trim(Response{Body: r.Params.Arguments}.Raw("name"), `"`)))
	})
	f.tool("test_error_handling", "", func(*mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return &mcp.CallToolResult{IsError: true, Content: []mcp.Content{text("This always fails.")}}, nil
	})
	f.tool("test_missing_capability", "", func(r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		if r.ClientCapabilities().Sampling != nil { //nolint:staticcheck // The runner asks for it.
			return says(text("Sampling is there."))
		}
		return nil, &jsonrpc.Error{Code: mcp.CodeMissingRequiredClientCapabilities, Message: "needs sampling", Data: []byte(`{"requiredCapabilities":{"sampling":{}}}`)}
	})
	progress := &mcp.Tool{Name: "test_tool_with_progress", Description: "A fixture.", InputSchema: Object{"type": "object"}}
	f.listed = append(f.listed, progress)
	f.AddTool(progress, func(ctx context.Context, r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		for done := 0.0; done <= 100 && r.Params.GetProgressToken() != nil; done += 50 {
			if err := r.Session.NotifyProgress(ctx, &mcp.ProgressNotificationParams{ProgressToken: r.Params.GetProgressToken(), Progress: done, Total: 100}); err != nil {
				return nil, err
			}
			time.Sleep(50 * time.Millisecond)
		}
		return says(text("Done."))
	})
}

func form(field, kind string) *mcp.ElicitParams {
	return &mcp.ElicitParams{Message: field + "?", RequestedSchema: Object{"type": "object", "properties": Object{field: Object{"type": kind}}, "required": []string{field}}}
}

// asks is a tool that wants the inputs of each round in turn, and then repeats the last answers.
func asks(rounds ...mcp.InputRequestMap) handler {
	state := func(round int) string { return fmt.Sprint("round-", round) }
	return func(r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		round := 0
		for r.Params.RequestState != "" && r.Params.RequestState != state(round) {
			if round++; round == len(rounds) {
				return nil, &jsonrpc.Error{Code: jsonrpc.CodeInvalidParams, Message: "this server made no such requestState"}
			}
		}
		for key := range rounds[round] {
			if r.Params.InputResponses[key] == nil {
				return &mcp.CallToolResult{InputRequests: rounds[round], RequestState: state(round)}, nil
			}
		}
		if round++; round < len(rounds) {
			return &mcp.CallToolResult{InputRequests: rounds[round], RequestState: state(round)}, nil
		}
		answers, err := json.Marshal(r.Params.InputResponses)
		return &mcp.CallToolResult{Content: []mcp.Content{text("state-ok %s", answers)}}, err
	}
}

//nolint:staticcheck // The runner asks for sampling and roots, which are deprecated.
func (f *fixtures) addAskingTools() {
	const prefix = "test_input_required_result_"
	name, roots := form("name", "string"), &mcp.ListRootsParams{}
	sample := &mcp.CreateMessageParams{MaxTokens: 50, Messages: []*mcp.SamplingMessage{{Role: "user", Content: text("Say something.")}}}
	f.tool("test_streaming_elicitation", "", asks(mcp.InputRequestMap{"user_name": name}))
	f.tool(prefix+"elicitation", "", asks(mcp.InputRequestMap{"user_name": name}))
	f.tool(prefix+"sampling", "", asks(mcp.InputRequestMap{"capital_question": sample}))
	f.tool(prefix+"list_roots", "", asks(mcp.InputRequestMap{"client_roots": roots}))
	f.tool(prefix+"request_state", "", asks(mcp.InputRequestMap{"confirm": form("ok", "boolean")}))
	f.tool(prefix+"tampered_state", "", asks(mcp.InputRequestMap{"confirm": form("ok", "boolean")}))
	f.tool(prefix+"multiple_inputs", "", asks(mcp.InputRequestMap{"user_name": name, "greeting": sample, "client_roots": roots}))
	f.tool(prefix+"multi_round", "", asks(mcp.InputRequestMap{"step1": name}, mcp.InputRequestMap{"step2": form("color", "string")}))
	f.tool(prefix+"capabilities", "", func(r *mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		wanted := mcp.InputRequestMap{}
		if r.ClientCapabilities().Sampling != nil {
			wanted["greeting"] = sample
		}
		if r.ClientCapabilities().Elicitation != nil {
			wanted["user_name"] = name
		}
		return asks(wanted)(r)
	})
}

func (f *fixtures) addResources() {
	read := func(_ context.Context, r *mcp.ReadResourceRequest) (*mcp.ReadResourceResult, error) {
		content := &mcp.ResourceContents{URI: r.Params.URI, MIMEType: "text/plain", Text: "The content of " + r.Params.URI}
		if strings.HasSuffix(r.Params.URI, "binary") {
			content = &mcp.ResourceContents{URI: r.Params.URI, MIMEType: "image/png", Blob: picture().Data}
		}
		return &mcp.ReadResourceResult{Contents: []*mcp.ResourceContents{content}}, nil
	}
	f.AddResource(&mcp.Resource{URI: "test://static-text", Name: "text", Description: "A fixture."}, read)
	f.AddResource(&mcp.Resource{URI: "test://static-binary", Name: "binary", Description: "A fixture."}, read)
	f.AddResourceTemplate(&mcp.ResourceTemplate{URITemplate: "test://template/{id}/data", Name: "template", Description: "A fixture."}, read)
}

func (f *fixtures) addPrompts() {
	prompt := func(name string, content func(arguments map[string]string) mcp.Content) {
		f.AddPrompt(&mcp.Prompt{Name: name, Description: "A fixture."}, func(_ context.Context, r *mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
			if strings.Contains(name, "input_required") && r.Params.InputResponses["user_context"] == nil {
				return &mcp.GetPromptResult{InputRequests: mcp.InputRequestMap{"user_context": form("context", "string")}}, nil
			}
			return &mcp.GetPromptResult{Messages: []*mcp.PromptMessage{{Role: "user", Content: content(r.Params.Arguments)}}}, nil
		})
	}
	for _, name := range []string{"test_simple_prompt", "test_prompt_with_arguments", "test_input_required_result_prompt"} {
		prompt(name, func(arguments map[string]string) mcp.Content { return text("A prompt with %v.", arguments) })
	}
	prompt("test_prompt_with_embedded_resource", func(arguments map[string]string) mcp.Content { return embedded(arguments["resourceUri"]) })
	prompt("test_prompt_with_image", func(map[string]string) mcp.Content { return picture() })
}
