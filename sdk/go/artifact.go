package tenure

import "io"

// Artifact is a file that is stored on a run. GET /v1/runs/{run_id}/artifacts/{ID} downloads it.
type Artifact struct {
	ID          string `json:"id"`
	Name        string `json:"name"`
	Size        int64  `json:"size"`
	SHA256      string `json:"sha256"`
	ContentType string `json:"content_type"`
}

// SaveArtifact streams content to the run, in place of any artifact of that name. It is
// not a step: call it inside one, so that a later attempt does not send the file again.
// Content that is an [io.Seeker] is sent again if the server was briefly down.
func SaveArtifact(ctx *Context, name, contentType string, content io.Reader) (Artifact, error) {
	a, err := ctx.pass.SaveArtifact(name, contentType, content)
	return Artifact{a.ID, a.Name, a.Size, a.SHA256, a.ContentType}, err
}
