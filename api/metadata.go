package api

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/gin-gonic/gin"
)

const metadataPath = "/.well-known/oauth-protected-resource"

// serveMetadata tells OAuth clients where to get a token (RFC 9728), for the API and for each mount.
func (f *frontend) serveMetadata(router *gin.Engine) {
	if f.Issuer == "" {
		return
	}
	for _, path := range append(slices.Collect(maps.Keys(f.Mounts)), "") {
		router.GET(metadataPath+path, func(c *gin.Context) {
			metadata := gin.H{
				"resource": strings.TrimRight(f.PublicURL, "/") + path, "resource_name": "Tenure",
				"authorization_servers": []string{f.Issuer}, "bearer_methods_supported": []string{"header"},
			}
			if len(f.Scopes) > 0 {
				metadata["scopes_supported"] = f.Scopes
			}
			c.JSON(http.StatusOK, metadata)
		})
	}
}

// challenge is the WWW-Authenticate of a 401.
func (f *frontend) challenge(path string) string {
	if f.Issuer == "" {
		return "Bearer"
	}
	if f.Mounts[path] == nil {
		path = ""
	}
	challenge := fmt.Sprintf("Bearer resource_metadata=%q", strings.TrimRight(f.PublicURL, "/")+metadataPath+path)
	if len(f.Scopes) > 0 {
		challenge += fmt.Sprintf(", scope=%q", strings.Join(f.Scopes, " "))
	}
	return challenge
}
