package job_test

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// A program in another module cannot import an internal package, and so could not name such a type.
func TestExportedDeclarations_UseNoInternalPackage(t *testing.T) {
	for _, directory := range []string{".", "jobtest", "kafka"} {
		paths, err := filepath.Glob(filepath.Join(directory, "*.go"))
		if err != nil || len(paths) == 0 {
			t.Fatalf("directory %s has no Go files: %v", directory, err)
		}
		fileSet := token.NewFileSet()
		var files []*ast.File
		isInternal := map[string]bool{}
		for _, filePath := range paths {
			if strings.HasSuffix(filePath, "_test.go") {
				continue
			}
			file, err := parser.ParseFile(fileSet, filePath, nil, parser.SkipObjectResolution)
			if err != nil {
				t.Fatal(err)
			}
			files = append(files, file)
			for _, spec := range file.Imports {
				if importPath := strings.Trim(spec.Path.Value, `"`); strings.Contains(importPath, "/internal/") {
					isInternal[path.Base(importPath)] = true
				}
			}
		}
		for _, declaration := range listExportedDeclarations(t, fileSet, files) {
			for node := range ast.Preorder(declaration) {
				selector, isSelector := node.(*ast.SelectorExpr)
				if !isSelector {
					continue
				}
				if name, isName := selector.X.(*ast.Ident); isName && isInternal[name.Name] {
					t.Errorf("%s exports %s.%s", fileSet.Position(node.Pos()), name, selector.Sel)
				}
			}
		}
	}
}

// listExportedDeclarations returns what `go doc -all` shows: no function body, and no unexported name.
func listExportedDeclarations(t *testing.T, fileSet *token.FileSet, files []*ast.File) (declarations []ast.Node) {
	documentation, err := doc.NewFromFiles(fileSet, files, "")
	if err != nil {
		t.Fatal(err)
	}
	functions, values := documentation.Funcs, slices.Concat(documentation.Consts, documentation.Vars)
	for _, typ := range documentation.Types {
		declarations = append(declarations, typ.Decl)
		functions = append(append(functions, typ.Funcs...), typ.Methods...)
		values = append(append(values, typ.Consts...), typ.Vars...)
	}
	for _, function := range functions {
		declarations = append(declarations, function.Decl.Type)
	}
	for _, value := range values {
		declarations = append(declarations, value.Decl)
	}
	return declarations
}
