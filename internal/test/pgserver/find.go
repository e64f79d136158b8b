package pgserver

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
)

// BinEnv names the environment variable that chooses the directory of the Postgres binaries.
// Without it they come from PATH, else from the newest version in Debian's or Homebrew's places.
const BinEnv = "SEXTON_TEST_POSTGRES_BIN"

// ErrNotInstalled means that the programs of a server were not found.
var ErrNotInstalled = errors.New("not installed")

func findPostgres() (string, error) {
	if dir := os.Getenv(BinEnv); dir != "" {
		if !holdsPostgres(dir) {
			// Not ErrNotInstalled: a mistyped choice must not turn into skipped tests.
			return "", fmt.Errorf("%s is %q, which does not hold postgres and initdb", BinEnv, dir)
		}
		return filepath.Abs(dir)
	}
	dirs := slices.Concat(
		postgresOnPath(),
		newestFirst("/usr/lib/postgresql/*/bin"),
		newestFirst("/opt/homebrew/opt/postgresql*/bin"),
		newestFirst("/usr/local/opt/postgresql*/bin"),
		newestFirst("/home/linuxbrew/.linuxbrew/opt/postgresql*/bin"),
	)
	if i := slices.IndexFunc(dirs, holdsPostgres); i >= 0 {
		return dirs[i], nil
	}
	return "", fmt.Errorf("the Postgres server is %w: install it (apt install postgresql, brew install postgresql@18), "+
		"or set %s to the directory that holds postgres and initdb", ErrNotInstalled, BinEnv)
}

// postgresOnPath follows links, because the programs that were not linked stand beside the real file.
func postgresOnPath() []string {
	path, err := exec.LookPath("postgres")
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return nil
	}
	return []string{filepath.Dir(path)}
}

var majorVersion = regexp.MustCompile(`\d+`)

// newestFirst lists the matches of pattern by the version in the name of their parent directory.
func newestFirst(pattern string) []string {
	version := func(dir string) int {
		n, _ := strconv.Atoi(majorVersion.FindString(filepath.Base(filepath.Dir(dir))))
		return n
	}
	dirs, _ := filepath.Glob(pattern)
	slices.SortFunc(dirs, func(a, b string) int { return cmp.Compare(version(b), version(a)) })
	return dirs
}

func holdsPostgres(dir string) bool {
	return executable(filepath.Join(dir, "postgres")) && executable(filepath.Join(dir, "initdb"))
}

func executable(path string) bool {
	_, err := exec.LookPath(path)
	return err == nil
}

func findBouncer() (string, error) {
	// Debian puts it in /usr/sbin, which is not on an ordinary user's PATH.
	for _, name := range []string{"pgbouncer", "/usr/sbin/pgbouncer"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("PgBouncer is %w: install it (apt install pgbouncer, brew install pgbouncer)", ErrNotInstalled)
}
