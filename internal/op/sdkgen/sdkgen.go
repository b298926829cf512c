// Package sdkgen writes the methods and types of the Python and TypeScript SDKs.
//
// It reads only the published contract, so an SDK can do nothing that the contract does not state.
package sdkgen

import (
	"bytes"
	"embed"
	"fmt"
	"maps"
	"strings"
	"text/template"
)

//go:embed *.tmpl
var templates embed.FS

// Files returns the generated sources, by their paths from the repository's root.
func Files(openAPI, catalog []byte) (map[string][]byte, error) {
	c, err := read(openAPI, catalog)
	if err != nil {
		return nil, err
	}
	functions := template.FuncMap{"upper": strings.ToUpper, "camel": camel, "pascal": pascal, "quoted": quoted}
	maps.Copy(functions, pythonFunctions())
	maps.Copy(functions, typescriptFunctions())
	parsed, err := template.New("").Funcs(functions).ParseFS(templates, "*.tmpl")
	if err != nil {
		return nil, err
	}
	files := map[string][]byte{}
	for path, name := range map[string]string{
		"sdk/python/src/tenure/models.py":            "models.py",
		"sdk/python/src/tenure/_catalog.py":          "catalog.py",
		"sdk/python/src/tenure/_operations.py":       "operations.py",
		"sdk/python/src/tenure/_async_operations.py": "async_operations.py",
		"sdk/typescript/src/models.ts":               "models.ts",
		"sdk/typescript/src/operations.ts":           "operations.ts",
	} {
		var text bytes.Buffer
		if err := parsed.ExecuteTemplate(&text, name, c); err != nil {
			return nil, fmt.Errorf("writing %s: %w", path, err)
		}
		files[path] = text.Bytes()
	}
	return files, nil
}

func pascal(snake string) string {
	var b strings.Builder
	for word := range strings.SplitSeq(snake, "_") {
		b.WriteString(strings.ToUpper(word[:1]) + word[1:])
	}
	return b.String()
}

func camel(snake string) string { return snake[:1] + pascal(snake)[1:] }

// quoted lists the fields' names as string literals.
func quoted(fields []field) string {
	names := make([]string, len(fields))
	for i, f := range fields {
		names[i] = fmt.Sprintf("%q", f.Name)
	}
	return strings.Join(names, ", ")
}

// wrap breaks each paragraph of a text into lines that fit a source file.
func wrap(text string) (lines []string) {
	const width = 100
	for paragraph := range strings.SplitSeq(text, "\n") {
		indent := paragraph[:len(paragraph)-len(strings.TrimLeft(paragraph, " "))]
		line := indent
		for word := range strings.FieldsSeq(paragraph) {
			if line != indent && len(line)+len(word) > width {
				lines, line = append(lines, strings.TrimRight(line, " ")), indent+indent
			}
			line += word + " "
		}
		lines = append(lines, strings.TrimRight(line, " "))
	}
	return lines
}
