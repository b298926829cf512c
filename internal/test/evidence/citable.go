package main

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
)

// trackers are testkit's functions that make a test check its own calls.
var trackers = []string{"New", "NewWorking", "TrackCalls"}

// citableTests has a key for every test under root. Its value says whether the catalog may cite the test: no
// other has its name, and it reaches one of the trackers, so that it fails if it stops making the call.
//
// NewShipped does not count. In a release's gates its server is another process, where an SDK's calls are not seen.
func citableTests(root string) (map[string]bool, error) {
	packages := map[string]callGraph{}
	err := filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && path != root && (d.Name() == "node_modules" || d.Name()[0] == '.'):
			return filepath.SkipDir
		case !strings.HasSuffix(path, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			return err
		}
		dir := filepath.Dir(path)
		if packages[dir] == nil {
			packages[dir] = callGraph{}
		}
		packages[dir].add(file)
		return nil
	})
	citable := map[string]bool{}
	for _, graph := range packages {
		for name := range graph {
			if _, duplicate := citable[name]; strings.HasPrefix(name, "Test") {
				citable[name] = !duplicate && graph.reachesTracker(name, map[string]bool{})
			}
		}
	}
	return citable, err
}

// callGraph maps each function of a package's tests to the functions of that package, or of testkit, that it calls.
type callGraph map[string][]string

func (g callGraph) add(file *ast.File) {
	for _, declaration := range file.Decls {
		function, ok := declaration.(*ast.FuncDecl)
		if !ok {
			continue
		}
		var callees []string
		for node := range ast.Preorder(function) {
			call, ok := node.(*ast.CallExpr)
			if !ok {
				continue
			}
			switch callee := call.Fun.(type) {
			case *ast.Ident:
				callees = append(callees, callee.Name)
			case *ast.SelectorExpr:
				if pkg, ok := callee.X.(*ast.Ident); ok && pkg.Name == "testkit" {
					callees = append(callees, callee.Sel.Name)
				}
			}
		}
		g[function.Name.Name] = append(g[function.Name.Name], callees...)
	}
}

func (g callGraph) reachesTracker(function string, seen map[string]bool) bool {
	if seen[function] {
		return false
	}
	seen[function] = true
	return slices.Contains(trackers, function) || slices.ContainsFunc(g[function], func(callee string) bool { return g.reachesTracker(callee, seen) })
}
