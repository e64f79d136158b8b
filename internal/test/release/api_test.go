package release

import (
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var publicPackages = []string{".", "./store/...", "./ext/..."}

// A line of api.txt may never change or go. A new one is a new promise: add it with
//
//	go test ./internal/test/release -run TestAPI -update
func TestAPIKeepsEveryPromisedName(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile("api.txt")
	require.NoError(t, err)
	promised, present := slices.Collect(strings.Lines(string(text))), listAPI(t)
	without := func(these, those []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(these), func(line string) bool { return slices.Contains(those, line) }), "")
	}

	require.Empty(t, without(promised, present), "this breaks programs written against a release")
	if *update {
		require.NoError(t, os.WriteFile("api.txt", []byte(strings.Join(present, "")), 0o644))
		return
	}
	require.Empty(t, without(present, promised), "these names would become permanent: unexport them, or run this test with -update")
}

func listAPI(t *testing.T) (lines []string) {
	exports := map[string]string{}
	for _, line := range goTool(t, append([]string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}, publicPackages...)...) {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	loader := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })

	for _, path := range goTool(t, append([]string{"list"}, publicPackages...)...) {
		pkg, err := loader.Import(path)
		require.NoError(t, err)
		for _, name := range pkg.Scope().Names() {
			if object := pkg.Scope().Lookup(name); object.Exported() {
				for _, feature := range describe(t, object) {
					lines = append(lines, fmt.Sprintf("%s.%s%s\n", pkg.Name(), name, feature))
				}
			}
		}
	}
	slices.Sort(lines)
	return lines
}

// describe returns a line for each thing about an object that a program can depend on.
func describe(t *testing.T, object types.Object) []string {
	switch object := object.(type) {
	case *types.Const:
		return []string{fmt.Sprintf(" const %s = %s", spell(object.Type()), object.Val().ExactString())}
	case *types.Var:
		return []string{" var " + spell(object.Type())}
	case *types.Func:
		return []string{" " + spell(object.Type())}
	}
	named, ok := object.Type().(*types.Named)
	if !ok {
		return []string{" = " + spell(types.Unalias(object.Type()))}
	}

	head := " type" + spellParams(named.TypeParams())
	var features []string
	switch shape := named.Underlying().(type) {
	case *types.Struct:
		features = append(features, head+" struct")
		if types.Comparable(named) {
			features = append(features, " comparable")
		}
		keyed := shape.NumFields() == 0
		for field := range shape.Fields() {
			keyed = keyed || !field.Exported()
			if field.Exported() {
				features = append(features, "."+field.Name()+" field "+spell(field.Type()))
			}
		}
		assert.True(t, keyed, "%s cannot gain a field, as it allows unkeyed literals", named)
	case *types.Interface:
		features = append(features, head+" interface")
		assert.True(t, slices.ContainsFunc(slices.Collect(shape.Methods()), func(m *types.Func) bool { return !m.Exported() }),
			"%s cannot gain a method, as it can be implemented without embedding", named)
	default:
		features = append(features, head+" "+spell(shape))
	}

	ofValue := types.NewMethodSet(named)
	for _, set := range []*types.MethodSet{ofValue, types.NewMethodSet(types.NewPointer(named))} {
		for method := range set.Methods() {
			name := method.Obj().Name()
			if onValue := ofValue.Lookup(nil, name) != nil; method.Obj().Exported() && onValue == (set == ofValue) {
				features = append(features, fmt.Sprintf(".%s %s %s", name, map[bool]string{true: "method", false: "pointer method"}[onValue], spell(method.Type())))
			}
		}
	}
	return features
}

// spell leaves out the names of parameters, which are free to change.
func spell(typ types.Type) string {
	signature, ok := typ.(*types.Signature)
	if !ok {
		return types.TypeString(typ, (*types.Package).Name)
	}
	tuple := func(vars *types.Tuple, variadic bool) string {
		var spelled []string
		for v := range vars.Variables() {
			spelled = append(spelled, spell(v.Type()))
		}
		if variadic {
			spelled[len(spelled)-1] = "..." + strings.TrimPrefix(spelled[len(spelled)-1], "[]")
		}
		return "(" + strings.Join(spelled, ", ") + ")"
	}
	return "func" + spellParams(signature.TypeParams()) + tuple(signature.Params(), signature.Variadic()) + " " + tuple(signature.Results(), false)
}

func spellParams(params *types.TypeParamList) (spelled string) {
	for param := range params.TypeParams() {
		spelled += fmt.Sprintf("[%s %s]", param, spell(param.Constraint()))
	}
	return spelled
}

// go mod tidy records the dependencies of a package's tests too.
func TestAPlainUserDependsOnLittle(t *testing.T) {
	t.Parallel()
	imported := goTool(t, "list", "-deps", "-test", ".", "./store/...", "./ext/dashboard", "./ext/webhook")
	require.Contains(t, imported, "github.com/jackc/pgx/v5")
	for _, path := range imported {
		assert.NotRegexp(t, "testcontainers|prometheus|opentelemetry|riverqueue|chromedp", path)
	}
	assert.Equal(t, []string{module + "/store"}, goTool(t, "list", "-deps", "-f", "{{if not .Standard}}{{.ImportPath}}{{end}}", "./store"))
}
