// Freeze ends the edits to the current format, by copying today's functions, views and triggers into its migration.
// Run it once for each format, from the root of the repository, just before that format is released:
//
//	go run ./internal/postgres/freeze
//
// The next change to the SQL then needs a new directory in sql/migrations, and a higher postgres.Format.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/sexton/sexton/internal/postgres"
)

func main() {
	name := filepath.Join("internal", "postgres", postgres.GeneratedFile(postgres.Format))
	if err := freeze(name); err != nil {
		fmt.Fprintln(os.Stderr, "freeze:", err)
		os.Exit(1)
	}
	fmt.Println("wrote", name)
}

func freeze(name string) error {
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, os.ErrExist) {
		return fmt.Errorf("format %d is already frozen, and a released migration is never edited", postgres.Format)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(postgres.Definitions())
	return errors.Join(err, file.Close())
}
