package authn

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestDiscoveryMustNameTheConfiguredIssuer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/realm/.well-known/openid-configuration":
			fmt.Fprintf(w, `{"issuer": "http://%[1]s/realm/", "jwks_uri": "http://%[1]s/keys"}`, r.Host)
		case "/keys":
			fmt.Fprint(w, `{"keys": [{"kty": "OKP", "crv": "Ed25519", "x": "11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}]}`)
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	fetch := func(path string) (*keySet, error) {
		return (&issuer{Config: Config{Issuer: server.URL + path}}).fetch()
	}

	if set, err := fetch("/realm/"); err != nil || len(set.Keys) != 1 {
		t.Errorf("got %v, %v, want one key", set, err)
	}
	for path, want := range map[string]string{"/realm": `names the issuer "` + server.URL + `/realm/"`, "/other": "404"} {
		if _, err := fetch(path); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", path, err, want)
		}
	}
}
