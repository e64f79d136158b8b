package release

import (
	"encoding/json"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func manual(t *testing.T) map[string]string {
	names, err := filepath.Glob(root + "/docs/*.md")
	require.NoError(t, err)
	pages := map[string]string{}
	for _, name := range append(names, root+"/README.md") {
		text, err := os.ReadFile(name)
		require.NoError(t, err)
		pages[name] = string(text)
	}
	return pages
}

var (
	goBlock = regexp.MustCompile("(?ms)^```go\n(.*?)^```")
	// snippetImports holds the packages that a snippet may name without importing them.
	snippetImports = strings.Fields(`bytes context database/sql encoding/json errors fmt io log log/slog net/http os os/signal strconv strings sync/atomic syscall
		testing testing/synctest time github.com/jackc/pgx/v5 github.com/jackc/pgx/v5/pgconn github.com/jackc/pgx/v5/pgxpool
		github.com/prometheus/client_golang/prometheus github.com/prometheus/client_golang/prometheus/promhttp go.opentelemetry.io/otel/propagation ` +
		strings.ReplaceAll(`@ @/store @/store/storetest @/ext/dashboard @/ext/otel @/ext/prom @/ext/sextontest @/ext/webhook`, "@", module))
)

// The blocks of one page make one package. A block is a whole program, or top-level
// declarations, or statements that may use the variables of snippetFunc and return an error.
const snippetFunc = `func _(ctx context.Context, pool *pgxpool.Pool, db *sql.DB, st sexton.Store, s *sexton.Scheduler, r *sexton.Reaper) (err error) {
{
%s
%s
}
return nil
}
`

func TestManualsGoSnippetsCompile(t *testing.T) {
	t.Parallel()
	// The packages lie in an overlay, and so are inside the module without being in its directory.
	overlay, packages := map[string]string{}, map[string]bool{}
	for name, text := range manual(t) {
		for i, block := range goBlock.FindAllStringSubmatchIndex(text, -1) {
			code, dir := text[block[2]:block[3]], "snippets/"+strings.TrimSuffix(filepath.Base(name), ".md")
			if strings.Contains(code, "package main\n") {
				dir += fmt.Sprint(i)
			} else {
				code = wrapSnippet(t, fmt.Sprintf("//line %s:%d\n%s", filepath.Base(name), 1+strings.Count(text[:block[2]], "\n"), code))
			}
			file := filepath.Join(t.TempDir(), "snippet.go")
			require.NoError(t, os.WriteFile(file, []byte(code), 0o644))
			overlay[fmt.Sprintf("%s/%d.go", dir, i)], packages["./"+dir] = file, true
		}
	}
	require.Greater(t, len(overlay), 10)

	index, err := json.Marshal(map[string]any{"Replace": overlay})
	require.NoError(t, err)
	file := filepath.Join(t.TempDir(), "overlay.json")
	require.NoError(t, os.WriteFile(file, index, 0o644))
	args := []string{"build", "-overlay", file}
	for dir := range packages {
		args = append(args, dir)
	}
	goTool(t, args...)
}

func wrapSnippet(t *testing.T, code string) string {
	parse := func(code string) (*ast.File, error) {
		return parser.ParseFile(token.NewFileSet(), "", "package snippet\n"+code, parser.SkipObjectResolution)
	}
	file, err := parse(code)
	if err != nil {
		file, err = parse(fmt.Sprintf(snippetFunc, code, ""))
		require.NoError(t, err)
		// A snippet may declare a variable just to show what a call returns.
		uses := ""
		for _, statement := range file.Decls[0].(*ast.FuncDecl).Body.List[0].(*ast.BlockStmt).List {
			if assign, ok := statement.(*ast.AssignStmt); ok && assign.Tok == token.DEFINE {
				for _, name := range assign.Lhs {
					if name := name.(*ast.Ident).Name; name != "_" {
						uses += "_ = " + name + "\n"
					}
				}
			}
		}
		code = fmt.Sprintf(snippetFunc, code, uses)
	}

	named := map[string]bool{}
	ast.Inspect(file, func(node ast.Node) bool {
		if selector, ok := node.(*ast.SelectorExpr); ok {
			named[fmt.Sprint(selector.X)] = true
		}
		return true
	})
	head := "package snippet\n"
	for _, path := range snippetImports {
		if named[filepath.Base(strings.TrimSuffix(path, "/v5"))] && !strings.Contains(code, `"`+path+`"`) {
			head += fmt.Sprintf("import %q\n", path)
		}
	}
	return head + code
}

func TestReadmeShowsTheHelloProgram(t *testing.T) {
	t.Parallel()
	hello, err := os.ReadFile(root + "/examples/hello/main.go")
	require.NoError(t, err)
	assert.Contains(t, manual(t)[root+"/README.md"], string(hello))
}

func TestManualsLinksLeadSomewhere(t *testing.T) {
	t.Parallel()
	pages, code := manual(t), regexp.MustCompile("(?s)```.*?```|`[^`]*`")
	for name, text := range pages {
		for _, link := range regexp.MustCompile(`\]\(([\w./-]+)(?:#([\w-]+))?\)`).FindAllStringSubmatch(code.ReplaceAllString(text, ""), -1) {
			target := filepath.Join(filepath.Dir(name), link[1])
			_, err := os.Stat(target)
			assert.NoError(t, err, "in %s", name)
			if link[2] != "" {
				assert.Regexp(t, `(?im)^#+ `+strings.ReplaceAll(link[2], "-", `\W+`)+`\W*$`, pages[target], "%s links to a heading that %s lacks", name, target)
			}
		}
		if strings.Contains(name, "/docs/") {
			assert.Contains(t, pages[root+"/README.md"], "(docs/"+filepath.Base(name)+")", "the README's table lacks a page")
		}
	}
}

func TestManualNamesOnlyTestsThatExist(t *testing.T) {
	t.Parallel()
	var source strings.Builder
	require.NoError(t, filepath.WalkDir(root, func(path string, _ fs.DirEntry, err error) error {
		if err == nil && strings.HasSuffix(path, "_test.go") {
			var text []byte
			text, err = os.ReadFile(path)
			source.Write(text)
		}
		return err
	}))
	for name, text := range manual(t) {
		for _, cited := range regexp.MustCompile("`((?:Test|Fuzz|Benchmark)\\w+)`").FindAllStringSubmatch(text, -1) {
			assert.True(t, strings.Contains(source.String(), "\nfunc "+cited[1]+"("), "%s names %s", name, cited[1])
		}
	}
}
