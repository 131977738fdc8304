package library_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/testing/check"
)

// An export is a name that importers can use. A member is a field or a method.
type export struct{ pkg, owner, name string }

// Go itself calls these.
var standardMethods = []string{"Error", "Format", "Is", "LogValue", "String", "Unwrap"}

func TestEveryExportIsShown(t *testing.T) {
	all := exports(t)
	t.Logf("%d exported names", len(all))
	var shown strings.Builder
	code := regexp.MustCompile("(?s)```go.*?```|`[^`\n]+`")
	for _, path := range glob(t, "README.md", "docs/library.md", "docs/reference/*.md") {
		shown.WriteString(strings.Join(code.FindAllString(check.ReadFile(t, path), -1), "\n"))
	}
	for _, path := range glob(t, "pkg/*/example_test.go", "pkg/*/*/example_test.go", "examples/*/*.go") {
		shown.WriteString(regexp.MustCompile(`(?m)^\s*//.*`).ReplaceAllString(check.ReadFile(t, path), ""))
	}
	for _, e := range all {
		pattern := `\b` + e.pkg + `\.` + e.name + `\b`
		if e.owner != "" {
			pattern = "[.`]" + e.name + `\b|\b` + e.name + `:`
		} else if slices.ContainsFunc(all, func(m export) bool {
			return m.pkg == e.pkg && m.owner == e.name && !slices.Contains(standardMethods, m.name)
		}) {
			continue // a type is shown through its members
		}
		if !slices.Contains(standardMethods, e.name) && !regexp.MustCompile(pattern).MatchString(shown.String()) {
			t.Errorf("neither the manual nor an example shows %s", strings.Replace(e.pkg+"."+e.owner+"."+e.name, "..", ".", 1))
		}
	}
}

func glob(t *testing.T, patterns ...string) (paths []string) {
	for _, pattern := range patterns {
		found, err := filepath.Glob(filepath.Join(root, pattern))
		if err != nil || len(found) == 0 {
			t.Fatalf("nothing matches %s: %v", pattern, err)
		}
		paths = append(paths, found...)
	}
	return paths
}

func exports(t *testing.T) (all []export) {
	for _, path := range glob(t, "pkg/*/*.go", "pkg/*/*/*.go") {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		source, err := os.ReadFile(path)
		check.NoError(t, err)
		file, err := parser.ParseFile(token.NewFileSet(), path, source, parser.SkipObjectResolution)
		check.NoError(t, err)
		add := func(owner string, names ...*ast.Ident) {
			for _, name := range names {
				if name.IsExported() && (owner == "" || ast.IsExported(owner)) {
					all = append(all, export{file.Name.Name, owner, name.Name})
				}
			}
		}
		var owner string
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				add(receiver(node), node.Name)
			case *ast.ValueSpec:
				add("", node.Names...)
			case *ast.Field:
				add(owner, node.Names...)
			case *ast.TypeSpec:
				owner = node.Name.Name
				add("", node.Name)
				return true
			default:
				return true
			}
			return false
		})
	}
	return all
}

func receiver(f *ast.FuncDecl) (name string) {
	if f.Recv != nil {
		ast.Inspect(f.Recv.List[0].Type, func(node ast.Node) bool {
			if ident, ok := node.(*ast.Ident); ok && name == "" {
				name = ident.Name
			}
			return true
		})
	}
	return name
}
