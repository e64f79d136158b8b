package pgserver

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNewestVersionComesFirst(t *testing.T) {
	root := t.TempDir()
	var want []string
	for _, name := range []string{"postgresql@18", "15", "9.6", "postgresql"} {
		dir := filepath.Join(root, name, "bin")
		require.NoError(t, os.MkdirAll(dir, 0o755))
		want = append(want, dir)
	}
	assert.Equal(t, want, newestFirst(filepath.Join(root, "*", "bin")))
}
