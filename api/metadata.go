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
			c.JSON(http.StatusOK, gin.H{
				"resource": strings.TrimRight(f.PublicURL, "/") + path, "resource_name": "Tenure",
				"authorization_servers": []string{f.Issuer}, "bearer_methods_supported": []string{"header"},
			})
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
	return fmt.Sprintf("Bearer resource_metadata=%q", strings.TrimRight(f.PublicURL, "/")+metadataPath+path)
}
