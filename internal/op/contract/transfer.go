package contract

import (
	"net/http"

	"github.com/tenure/tenure/internal/op"
)

func bytesSchema() object { return object{"type": "string", "format": "binary"} }

func uploadBody(o *op.Operation) object {
	media := object{"schema": bytesSchema()}
	if o.Upload == op.Multipart {
		media = object{
			"schema": object{
				"type": "object", "required": []string{op.ManifestPart, op.FilePart},
				"description": "The manifest must come first.",
				"properties":  object{op.ManifestPart: ref(requestName(o)), op.FilePart: bytesSchema()},
			},
			"encoding": object{op.ManifestPart: object{"contentType": "application/json"}},
		}
	}
	return object{"required": true, "content": object{o.Upload: media}}
}

func downloadResponses(o *op.Operation) object {
	content := object{o.Download: object{"schema": bytesSchema()}}
	whole := object{"description": http.StatusText(http.StatusOK), "content": content}
	all := object{"200": whole, "default": object{"$ref": "#/components/responses/Problem"}}
	for _, p := range o.Params {
		switch p.Name {
		case "range":
			all["206"] = object{"description": http.StatusText(http.StatusPartialContent), "content": content}
		case "if_none_match":
			all["304"] = object{"description": http.StatusText(http.StatusNotModified)}
			whole["headers"] = object{"ETag": object{
				"description": "The SHA-256 of the whole content, in hex and in quotes.", "schema": object{"type": "string"},
			}}
		}
	}
	return all
}

// restEntry is the catalog's account of a route. "upload" and "download" give the
// media type of a body that is a stream of bytes instead of JSON.
func restEntry(o *op.Operation) object {
	entry := object{"method": o.Method, "path": o.Path}
	if o.Upload != "" {
		entry["upload"] = o.Upload
	}
	if o.Download != "" {
		entry["download"] = o.Download
	}
	return entry
}
