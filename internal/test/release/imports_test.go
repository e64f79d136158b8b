package release

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// What ext does, a host can do too. Its tests are held to that as well.
func TestExtensionsUseOnlyThePublicAPI(t *testing.T) {
	t.Parallel()
	files := 0
	require.NoError(t, filepath.WalkDir("../../../ext", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		files++
		for _, spec := range file.Imports {
			assert.False(t, strings.Contains(spec.Path.Value, "/sexton/internal/"), "%s imports %s", path, spec.Path.Value)
		}
		return nil
	}))
	require.Positive(t, files)
}
