package protocol

import "time"

// SaveArtifact is the manifest of a file that a worker stores on its run.
type SaveArtifact struct {
	Ref
	Name string `json:"name,omitzero" minLength:"1" maxBytes:"255" doc:"Unique in the run. The file's name if omitted."`
}

// Artifact describes a file that a handler saved.
type Artifact struct {
	ID          string    `json:"id"`
	Name        string    `json:"name"`
	Size        int64     `json:"size"`
	SHA256      string    `json:"sha256" doc:"Of the content, in hex."`
	ContentType string    `json:"content_type"`
	UpdatedAt   time.Time `json:"updated_at"`
}
