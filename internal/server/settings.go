package server

import "github.com/tenure/tenure/internal/limits"

// Settings configure the frontend and the worker. Each is a flag and a TENURE_* variable.
type Settings struct {
	DatabaseURL string
	Limits      limits.Limits
	Preview     bool
}

// DefaultSettings returns the settings that hold unless a flag changes them.
func DefaultSettings() Settings {
	return Settings{Limits: limits.Default()}
}
