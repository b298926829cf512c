package sdkgen

import (
	"slices"
	"strings"
	"text/template"
)

func typescript() language {
	return language{
		anything: "unknown",
		scalars:  map[string]string{"string": "string", "integer": "number", "number": "number", "boolean": "boolean", "null": "null"},
		list: func(of string) string {
			if strings.Contains(of, " | ") {
				return "(" + of + ")[]"
			}
			return of + "[]"
		},
		// Not Record<string, T>, which a model of that name would hide.
		table:    func(of string) string { return "{ [key: string]: " + of + " }" },
		literals: func(values []string) string { return strings.Join(values, " | ") },
	}
}

func typescriptFunctions() template.FuncMap {
	return template.FuncMap{"tsType": typescript().spell, "tsDoc": jsdoc, "tsMethods": typescriptMethods}
}

func jsdoc(text string) string {
	lines := wrap(strings.ReplaceAll(text, "*/", `*\/`))
	if len(lines) == 1 {
		return "  /** " + lines[0] + " */"
	}
	return strings.ReplaceAll("  /**\n   * "+strings.Join(lines, "\n   * ")+"\n   */", "* \n", "*\n")
}

// typescriptMethod is a method of the client. One without a Call is an overload.
type typescriptMethod struct {
	Name, Parameters, Returns, Doc string
	Call, Arguments                string
}

func typescriptMethods(o operation) (methods []typescriptMethod) {
	spell := func(s *schema) string { return typescript().spell("models.", s) }
	params := "models." + pascal(o.ID) + "Params"
	method := func(name, call, options, returns, doc string) typescriptMethod {
		return typescriptSignature(o, typescriptMethod{Name: name, Call: call, Returns: returns, Doc: doc}, params, options)
	}

	call, options, result, doc := "call", "CallOptions", spell(o.Result), o.Text()
	if o.MayBeEmpty {
		result += " | null"
	}
	if o.REST.Download != "" {
		call, result = "download", "Response"
	}
	if o.REST.Upload != "" {
		options = "UploadOptions"
	}
	switch o.Stability {
	case "preview":
		doc += "\n\n@experimental"
	case "deprecated":
		doc += "\n\n@deprecated Use " + camel(o.ReplacedBy) + "."
	}
	if o.Plan != nil {
		overload := func(narrowed, returns string) typescriptMethod {
			return typescriptSignature(o, typescriptMethod{Name: o.SDK.TypeScript, Returns: "Promise<" + returns + ">", Doc: doc}, params+narrowed, options)
		}
		methods = append(methods, overload(" & { dry_run?: false }", result), overload(" & { dry_run: true }", spell(o.Plan)))
		result += " | " + spell(o.Plan)
		methods = append(methods, overload("", result))
	}
	name := o.SDK.TypeScript
	methods = append(methods, method(name, call, options, "Promise<"+result+">", doc))

	if o.Item != nil {
		methods = append(methods,
			method(name+"Iter", "items", "PageOptions", "AsyncGenerator<"+spell(o.Item)+", void>", "Yield the items of "+name+", and fetch each page as it is needed."),
			method(name+"All", "collect", "PageOptions", "Promise<"+typescript().list(spell(o.Item))+">", "Collect the items of every page of "+name+"."))
	}
	if o.Event != nil {
		o.Fields = only(o.Fields, func(f field) bool { return f.Name != "limit" && f.Name != "cursor" })
		methods = append(methods, method(camel(o.Follower()), "follow", "FollowOptions", "AsyncGenerator<"+spell(o.Event)+", void>",
			"Yield the items of "+name+" as they come, until there will be no more. A broken stream is resumed."))
	}
	return methods
}

// fieldsInOptions are the operations that were released with no fields. Their callers
// pass the options where an object of fields would go, so the two share one object.
var fieldsInOptions = []string{"rotate_key"}

func picked(fields []field) string {
	var members []string
	for _, f := range fields {
		members = append(members, f.Name+": options?."+f.Name)
	}
	return strings.Join(members, ", ")
}

// typescriptSignature takes the path, the upload, one object of the other fields, and the options.
func typescriptSignature(o operation, m typescriptMethod, params, options string) typescriptMethod {
	var parameters, inPath, arguments []string
	for _, f := range o.In("path") {
		parameters = append(parameters, camel(f.Name)+": "+typescript().spell("models.", f.Schema))
		inPath = append(inPath, f.Name+": "+camel(f.Name))
	}
	if inPath != nil {
		arguments = append(arguments, "path: { "+strings.Join(inPath, ", ")+" }")
	}
	if o.REST.Upload != "" {
		parameters, arguments = append(parameters, "upload: Content"), append(arguments, "upload")
	}
	switch {
	case slices.Contains(fieldsInOptions, o.ID):
		m.Parameters = strings.Join(append(parameters, "options?: "+params+" & "+options), ", ")
		m.Arguments = strings.Join(append(arguments, "request: { "+picked(o.Named())+" }", "options"), ", ")
		return m
	case len(o.Named()) > 0:
		optional := "?"
		if len(o.Required()) > 0 || strings.Contains(params, "dry_run: true") {
			optional = ""
		}
		parameters, arguments = append(parameters, "request"+optional+": "+params), append(arguments, "request")
	}
	m.Parameters = strings.Join(slices.Concat(parameters, []string{"options?: " + options}), ", ")
	m.Arguments = strings.Join(slices.Concat(arguments, []string{"options"}), ", ")
	return m
}
