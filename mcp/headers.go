package mcp

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"slices"
	"strings"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/tenure/tenure/internal/op/contract"
)

// checkHeaders compares with the body the headers that the SDK does not. A gateway
// may have routed by them, though Tenure itself authorizes by the body alone.
func (e *endpoint) checkHeaders(h http.Header, m *message) *jsonrpc.Error {
	if e.Kind == Legacy || m.ID == nil {
		return nil
	}
	switch revision := h.Get("Mcp-Protocol-Version"); {
	case m.Params.Meta.Revision != "" && revision != m.Params.Meta.Revision:
		return mirrors(h, "Mcp-Protocol-Version", &m.Params.Meta.Revision)
	case e.Kind == Tools && (revision == "" || slices.Contains(LegacyRevisions(), revision)):
		return nil
	case revision != Revision && (revision != "" || m.Method == "initialize"):
		message := "this endpoint speaks only " + strings.Join(e.Kind.revisions(), ", ")
		if e.Kind == Current {
			message += ": an older host uses /mcp/tools or /mcp/legacy, if the server has --mcp-tools or --mcp-legacy"
		}
		return &jsonrpc.Error{
			Code:    sdk.CodeUnsupportedProtocolVersion,
			Message: message,
			Data:    encode(sdk.UnsupportedProtocolVersionData{Supported: e.Kind.revisions(), Requested: revision}),
		}
	case revision == "":
		return mirrors(h, "Mcp-Protocol-Version", new(Revision))
	case slices.Contains(taskMethods, m.Method) && m.Params.TaskID != nil:
		return mirrors(h, "Mcp-Name", m.Params.TaskID)
	case m.Method != "tools/call" || !toolName.MatchString(m.Params.Name):
		return nil
	}
	var arguments struct {
		Namespace *string `json:"namespace"`
	}
	if t, ok := e.byName[m.Params.Name]; ok && len(t.HeaderSafe()) > 0 && jsonv2.Unmarshal(m.Params.Arguments, &arguments) != nil {
		arguments.Namespace = nil // The operation refuses it, by name.
	}
	return mirrors(h, "Mcp-Param-"+contract.NamespaceHeader, arguments.Namespace)
}

// mirrors checks that a header appears once with the same value as in the body, or is absent if the body has none.
func mirrors(h http.Header, name string, inBody *string) *jsonrpc.Error {
	mismatch := func(format string, args ...any) *jsonrpc.Error {
		return &jsonrpc.Error{Code: sdk.CodeHeaderMismatch, Message: "header " + name + " " + fmt.Sprintf(format, args...)}
	}
	values := h.Values(name)
	switch {
	case inBody == nil && len(values) == 0:
		return nil
	case inBody == nil:
		return mismatch("claims a value that the body does not have")
	case len(values) != 1:
		return mismatch("must be sent once, and came %d times", len(values))
	}
	value, ok := decodeHeader(values[0])
	if !ok {
		return mismatch("is neither printable ASCII nor =?base64?…?=")
	}
	if value != *inBody {
		return mismatch("is %.200q, and the body has %.200q", value, *inBody)
	}
	return nil
}

func decodeHeader(value string) (string, bool) {
	if strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' }) {
		return "", false
	}
	if rest, ok := strings.CutPrefix(value, "=?base64?"); ok {
		if encoded, ok := strings.CutSuffix(rest, "?="); ok {
			decoded, err := base64.StdEncoding.Strict().DecodeString(encoded)
			return string(decoded), err == nil
		}
	}
	return value, true
}
