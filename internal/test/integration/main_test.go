package integration

import (
	"os"
	"testing"

	"github.com/sexton/sexton/internal/test/pgtest"
)

func TestMain(m *testing.M) {
	if name := os.Getenv(roleEnv); name != "" {
		playRole(name)
	}
	pgtest.Main(m)
}
