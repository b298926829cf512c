package console

import (
	"bytes"
	"html/template"
	"io/fs"
	"maps"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"

	jsonv2 "github.com/go-json-experiment/json"

	"github.com/tenure/tenure/internal/access/authz"
	"github.com/tenure/tenure/internal/op"
	"github.com/tenure/tenure/internal/platform/problem"
	"github.com/tenure/tenure/internal/platform/token"
	"github.com/tenure/tenure/internal/platform/version"
)

// visit is one request. Templates see it, with the page's own data as Page.
type visit struct {
	*console
	w http.ResponseWriter
	r *http.Request
	// form is the query, and the body of a POST.
	form url.Values

	Caller          *authz.Caller
	CanSignOut      bool
	Namespace       string
	Template, Title string
	Page            any
}

// input is an operation's.
type input map[string]any

func (c *console) serve(page func(*visit) error) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		v := &visit{console: c, w: w, r: r}
		if p := c.Registry.Explain(r.Context(), page(v)); p != nil {
			if err := v.show(p.Status, "problem", http.StatusText(p.Status), p); err != nil {
				http.Error(w, p.Detail, p.Status)
			}
		}
	})
}

func (v *visit) readForm() error {
	body, err := v.Registry.ReadBody(v.w, v.r)
	if err != nil {
		return err
	}
	text := string(body) + "&" + v.r.URL.RawQuery
	if v.form, err = url.ParseQuery(text); err != nil {
		return problem.Invalid("form", "%v", err)
	}
	return nil
}

// given returns the fields of the form that are not empty, beside those of base.
func (v *visit) given(base input, names ...string) input {
	for _, name := range names {
		if value := v.form.Get(name); value != "" {
			base[name] = value
		}
	}
	return base
}

// call invokes an operation as the visitor. A form's idempotency key makes sending it twice safe.
func call[T any](v *visit, id string, in input) (out T, err error) {
	req := op.Request{Surface: op.Console}
	if req.Body, err = jsonv2.Marshal(in, jsonv2.Deterministic(true)); err != nil {
		return out, problem.Invalid("form", "is not valid UTF-8")
	}
	if key := v.form.Get("idempotency_key"); key != "" {
		req.IdempotencyKey = &key
	}
	response, p := v.Registry.Invoke(v.r.Context(), v.Registry.Operation(id), req)
	if p != nil {
		return out, p
	}
	return response.Value.(T), nil
}

// Offers reports whether a link or a button is worth showing. The operation still decides.
func (v *visit) Offers(id string) bool {
	return v.Caller != nil && v.Caller.Token == nil && v.Registry.Operation(id).Offers(v.Caller)
}

// Link returns a page's address in the visitor's namespace, with pairs of parameters.
func (v *visit) Link(page string, pairs ...string) string {
	query := url.Values{}
	if v.Namespace != "" && v.Caller != nil && v.Namespace != homeNamespace(v.Caller) {
		query.Set("namespace", v.Namespace)
	}
	return address(Path+page, query, pairs)
}

// Here returns this page's address with some parameters changed. An empty value takes one away.
func (v *visit) Here(pairs ...string) string { return address(v.r.URL.Path, v.r.URL.Query(), pairs) }

func address(path string, query url.Values, pairs []string) string {
	for i := 0; i < len(pairs); i += 2 {
		query.Set(pairs[i], pairs[i+1])
	}
	maps.DeleteFunc(query, func(_ string, values []string) bool { return values[0] == "" })
	return (&url.URL{Path: path, RawQuery: query.Encode()}).String()
}

// Field returns what the visitor gave for a parameter.
func (v *visit) Field(name string) string { return v.form.Get(name) }

// Section is the path of the list that this page belongs to, below Path.
func (v *visit) Section() string {
	return map[string]string{"questions": "/questions", "question": "/questions", "handlers": "/handlers", "ledger": "/ledger"}[v.Template]
}

func (v *visit) redirect(to string) error {
	http.Redirect(v.w, v.r, to, http.StatusSeeOther)
	return nil
}

var templates = sync.OnceValue(func() map[string]*template.Template {
	layout := template.New("layout.html").Funcs(formats).Funcs(template.FuncMap{
		"version": func() string { return version.Number }, "newKey": func() string { return token.New("form") },
	})
	layout = template.Must(layout.ParseFS(files, "templates/layout.html", "templates/parts.html"))
	paths, _ := fs.Glob(files, "templates/pages/*.html") // The pattern is well formed.
	pages := map[string]*template.Template{}
	for _, file := range paths {
		pages[strings.TrimSuffix(path.Base(file), ".html")] = template.Must(template.Must(layout.Clone()).ParseFS(files, file))
	}
	return pages
})

func (v *visit) show(status int, name, title string, page any) error {
	v.Template, v.Title, v.Page = name, title, page
	var html bytes.Buffer
	if err := templates()[name].Execute(&html, v); err != nil {
		return err
	}
	return v.send(status, html.Bytes())
}

func (v *visit) send(status int, html []byte) error {
	if err := op.HoldAnswer(v.r.Context(), len(html), true); err != nil {
		return err
	}
	_ = op.AllowWrite(v.w, len(html))
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = v.w.Write(html) // Nothing can be said to a visitor who has gone.
	return nil
}
