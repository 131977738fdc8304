// Package source checks rules that hold for all of the product's source code.
package source

import (
	"go/ast"
	"go/parser"
	gotoken "go/token"
	"io/fs"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kube-cloud-auth/kube-cloud-auth/internal/sys/remedy"
	"github.com/kube-cloud-auth/kube-cloud-auth/pkg/token"
)

// goOnly lists the functions whose errors only a Go caller can cause.
var goOnly = []string{
	"internal/google/gcpconfig.useInjected",
	"pkg/bastion.New",
	"pkg/connect.FromRESTConfig",
	"pkg/connect.Open",
	"pkg/connect.openEKS",
	"internal/aws/awsconfig.checkLibraryFields",
	"internal/google/gcpconfig.validateIdentity",
}

// The binary's users know flags, not the fields of the library's options.
func TestNoErrorOfTheBinaryNamesAGoField(t *testing.T) {
	files := parseProduct(t)
	field := fieldPattern(files)
	for path, file := range files {
		for _, decl := range file.Decls {
			where := path[:strings.LastIndexByte(path, '/')]
			if function, ok := decl.(*ast.FuncDecl); ok {
				where += "." + function.Name.Name
			}
			if slices.Contains(goOnly, where) {
				continue
			}
			for _, text := range cliErrorTexts(decl) {
				if name := field.FindString(text); name != "" {
					t.Errorf("%s: %s names %q; add its flag to remedy.ForCLI", where, text, name)
				}
			}
		}
	}
}

func parseProduct(t *testing.T) map[string]*ast.File {
	files := map[string]*ast.File{}
	for _, dir := range []string{"../../../pkg", "../../../internal"} {
		err := filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			name := strings.TrimPrefix(filepath.ToSlash(path), "../../../")
			if err == nil && strings.HasSuffix(name, ".go") && !strings.HasSuffix(name, "_test.go") && !strings.HasPrefix(name, "internal/testing/") {
				files[name], err = parser.ParseFile(gotoken.NewFileSet(), path, nil, parser.SkipObjectResolution)
			}
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

// fieldPattern matches the fields of the public option types. A field whose name
// is one ordinary word counts only after its type, or after "set" or "leave".
func fieldPattern(files map[string]*ast.File) *regexp.Regexp {
	severalWords := regexp.MustCompile(`[a-z][A-Z]|[A-Z]{2}[a-z]{2}`)
	var patterns []string
	for path, file := range files {
		ast.Inspect(file, func(node ast.Node) bool {
			spec, ok := node.(*ast.TypeSpec)
			if !ok || !strings.HasPrefix(path, "pkg/") && spec.Name.Name != "Role" || !slices.Contains([]string{"Config", "Options", "Host", "Role"}, spec.Name.Name) {
				return true
			}
			fields, ok := spec.Type.(*ast.StructType)
			if !ok {
				return false
			}
			for _, field := range fields.Fields.List {
				for _, name := range field.Names {
					// ProxyCommand is also an option of OpenSSH, which errors do name.
					if severalWords.MatchString(name.Name) && name.Name != "ProxyCommand" {
						patterns = append(patterns, name.Name)
					} else {
						patterns = append(patterns, "(set |leave |"+spec.Name.Name+`\.)`+name.Name)
					}
				}
			}
			return false
		})
	}
	return regexp.MustCompile(`\b(` + strings.Join(patterns, "|") + `)\b`)
}

// cliErrorTexts returns the literals of the causes and remedies that the binary would show.
func cliErrorTexts(root ast.Node) (texts []string) {
	ast.Inspect(root, func(node ast.Node) bool {
		call, ok := node.(*ast.CallExpr)
		if !ok {
			return true
		}
		method, ok := call.Fun.(*ast.SelectorExpr)
		if !ok || !slices.Contains([]string{"Errorf", "errorf", "WithRemedy"}, method.Sel.Name) {
			return true
		}
		for _, arg := range call.Args {
			if literal, ok := arg.(*ast.BasicLit); ok {
				text := literal.Value
				if method.Sel.Name == "WithRemedy" {
					text = remedy.ForCLI(&token.Error{Remedy: text})
				}
				texts = append(texts, text)
			}
		}
		return true
	})
	return texts
}
