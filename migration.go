package sexton

import (
	"fmt"

	"github.com/sexton/sexton/internal/postgres"
)

// MigrationFiles returns what [PostgresStore.Migrate] runs as files for a migration tool, by name.
// tool is "goose", "golang-migrate", "atlas", or "plain" for psql and any other. It does no I/O.
//
// existing names the files that are already in the tool's directory. Formats that have a file there are left out,
// and the others are numbered to come after all that is there. sqlc can read the directory as before.
func (s *PostgresStore) MigrationFiles(tool string, existing []string) (map[string]string, error) {
	files, err := s.schema.Files(postgres.Tool(tool), existing)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrInvalid, err)
	}
	return files, nil
}
