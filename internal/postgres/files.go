package postgres

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Tool is a program that applies migration files.
type Tool string

// fileLayout is how a tool wants a file: the end of its name, and a format that frames its one statement.
type fileLayout struct{ suffix, frame string }

var fileLayouts = map[Tool]fileLayout{
	"goose":          {".sql", "-- +goose Up\n-- +goose StatementBegin\n%s-- +goose StatementEnd\n"},
	"golang-migrate": {".up.sql", "%s"},
	"atlas":          {".sql", "%s"},
	"plain":          {".sql", "%s"},
}

// oneStatement runs a whole script as a string. Every tool then applies it in one transaction, none has to split it,
// and one that only reads the directory, such as sqlc, sees nothing of Sexton's schema. It passes over a format that Migrate has applied.
const oneStatement = `-- Format %[1]d of Sexton's schema %[2]s. This file is generated: do not edit it.
do $sexton_file$
declare
    propagation text := current_setting('citus.enable_ddl_propagation', true);
begin
perform %[4]s;
if to_regclass('"%[2]s".migration') is not null then
    if exists (select from "%[2]s".migration where version >= %[1]d) then
        return;
    end if;
end if;
execute $sexton_script$
%[3]s
$sexton_script$;
perform set_config('citus.enable_ddl_propagation', propagation, true) where propagation is not null;
end $sexton_file$;
`

// goose numbers migrations in Go together with those in SQL.
var numberedFile = regexp.MustCompile(`^(\d+).*\.(sql|go)$`)

// numberAfter keeps a timestamp a valid one, since "goose fix" takes any other number for a serial one.
func numberAfter(n int64) int64 {
	const layout = "20060102150405"
	at, err := time.Parse(layout, strconv.FormatInt(n, 10))
	if err != nil {
		return n + 1
	}
	next, _ := strconv.ParseInt(at.Add(time.Second).Format(layout), 10, 64) // the layout has only digits
	return next
}

// Files returns, by name, the migration files that a directory with the existing files lacks.
// Their numbers follow the highest there, and are as wide, since Atlas orders files by name.
func (s Schema) Files(tool Tool, existing []string) (map[string]string, error) {
	layout, ok := fileLayouts[tool]
	if !ok {
		return nil, fmt.Errorf("the migration tool %.80q is not one of goose, golang-migrate, atlas and plain", string(tool))
	}
	last, width := int64(0), 5
	for _, name := range existing {
		if match := numberedFile.FindStringSubmatch(name); match != nil {
			if n, err := strconv.ParseInt(match[1], 10, 64); err == nil && n >= last {
				last, width = n, len(match[1])
			}
		}
	}
	files := map[string]string{}
	for version := 1; version <= Format; version++ {
		title := fmt.Sprintf("_%s_format_%d", s, version)
		if slices.ContainsFunc(existing, func(name string) bool { return strings.HasPrefix(strings.TrimLeft(name, "0123456789"), title+".") }) {
			continue
		}
		last = numberAfter(last)
		statement := fmt.Sprintf(oneStatement, version, s, s.migrationOnAnyNode(version), s.Qualify(migrationLock))
		files[fmt.Sprintf("%0*d%s%s", width, last, title, layout.suffix)] = fmt.Sprintf(layout.frame, statement)
	}
	return files, nil
}
