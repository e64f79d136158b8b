package sexton

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// ScanSQL builds a watch's Scan from a query that selects all the stuck rows. It adds the paging and
// the sharding, by a unique column of the result, whose value in a row is what id returns. args are as for pgx's Query.
// Columns fill the fields of the struct T by name or by `db` tag. Any other T, or one such as pgtype.UUID, takes a single column.
//
//	Scan: sexton.ScanSQL(pool, "id", func(o Order) int64 { return o.ID },
//		`select id, amount from orders where status = 'paying' and updated_at < now() - interval '10 minutes'`)
//
// A row that does not fit T, as for a NULL, is left out. The others come with an error that names it,
// and the watch goes on with them.
func ScanSQL[T, K any](pool *pgxpool.Pool, column string, id func(T) K, query string, args ...any) func(context.Context, Scan[T]) ([]T, error) {
	query = strings.TrimRight(query, "; \t\r\n")
	options, named, args := splitQueryOptions(args)
	return func(ctx context.Context, scan Scan[T]) ([]T, error) {
		page := pageRewriter{named: named, column: "stuck." + pgx.Identifier{column}.Sanitize(), shard: scan.Shard, shards: scan.Shards, limit: scan.Limit}
		if !scan.First {
			page.after = []any{id(scan.After)}
		}
		// An empty page ends the scan, so one on which no row fits is stepped over.
		var unread error
		for ; ; page.offset += scan.Limit {
			rows, err := pool.Query(ctx, query, slices.Concat(options, []any{page}, args)...)
			if err != nil {
				return nil, err
			}
			found, err := collectFitting[T](rows, column)
			if _, ok := errors.AsType[*unreadRowError](err); ok {
				unread = cmp.Or(unread, err)
			} else if err != nil {
				return nil, err
			}
			if len(found) > 0 || err == nil {
				return found, unread
			}
		}
	}
}

// splitQueryOptions takes from the front of a query's arguments those that pgx does not send.
func splitQueryOptions(all []any) (options []any, named pgx.QueryRewriter, args []any) {
	for i, arg := range all {
		switch arg := arg.(type) {
		case pgx.QueryRewriter:
			named = arg
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID:
			options = append(options, arg)
		default:
			return options, named, all[i:]
		}
	}
	return options, named, nil
}

// pageRewriter narrows the host's query to one page. It does so after the host's own
// rewriter, such as pgx.NamedArgs, since only then is the number of the next parameter known.
type pageRewriter struct {
	named                        pgx.QueryRewriter // or nil
	column                       string
	shard, shards, limit, offset int
	after                        []any // empty on the first page
}

// RewriteQuery implements [pgx.QueryRewriter].
func (p pageRewriter) RewriteQuery(ctx context.Context, conn *pgx.Conn, query string, args []any) (_ string, _ []any, err error) {
	if p.named != nil {
		if query, args, err = p.named.RewriteQuery(ctx, conn, query, args); err != nil {
			return "", nil, err
		}
	}
	where := "true"
	if p.shards > 1 {
		where += fmt.Sprintf(" and (hashtextextended(%s::text, 0) & 2147483647) %% %d = %d", p.column, p.shards, p.shard)
	}
	if len(p.after) > 0 {
		where += fmt.Sprintf(" and %s > $%d", p.column, len(args)+1)
	}
	return fmt.Sprintf("select * from (\n%s\n) stuck where %s order by %s limit %d offset %d", query, where, p.column, p.limit, p.offset),
		slices.Concat(args, p.after), nil
}

// unreadRowError says that a page is good, but lacks a row.
type unreadRowError struct {
	row string
	err error
}

func (e *unreadRowError) Error() string {
	return fmt.Sprintf("a row was skipped: %s: %v", e.row, e.err)
}
func (e *unreadRowError) Unwrap() error { return e.err }

// collectFitting returns the rows that fit T, and an unreadRowError for the first that did not.
func collectFitting[T any](rows pgx.Rows, column string) (page []T, unread error) {
	defer rows.Close()
	convert := pgx.RowTo[T]
	if hasColumnFields(reflect.TypeFor[T](), rows.FieldDescriptions()) {
		convert = pgx.RowToStructByNameLax[T]
	}
	for rows.Next() {
		row, err := convert(lenientRow{rows})
		switch _, misfit := errors.AsType[pgx.ScanArgError](err); {
		case err == nil:
			page = append(page, row)
		case !misfit:
			return nil, err
		case unread == nil:
			unread = &unreadRowError{lenientRow{rows}.describe(column), err}
		}
	}
	if err := rows.Err(); err != nil {
		return nil, err
	}
	return page, unread
}

// hasColumnFields tells a struct of columns from a type that takes one column whole, as pgtype.UUID and time.Time do.
func hasColumnFields(t reflect.Type, columns []pgconn.FieldDescription) bool {
	if t.Kind() != reflect.Struct || len(columns) != 1 {
		return t.Kind() == reflect.Struct
	}
	fields := reflect.VisibleFields(t)
	if !reflect.PointerTo(t).Implements(reflect.TypeFor[sql.Scanner]()) {
		return slices.ContainsFunc(fields, reflect.StructField.IsExported)
	}
	// A row type of the host's may have a Scan method for another use. The types of pgtype and database/sql all have Valid.
	_, nullable := t.FieldByName("Valid")
	return !nullable && slices.ContainsFunc(fields, func(f reflect.StructField) bool {
		return f.IsExported() && (f.Tag.Get("db") != "" || strings.EqualFold(f.Name, strings.ReplaceAll(columns[0].Name, "_", "")))
	})
}

// lenientRow is the current row. Unlike that of pgx.Rows, its Scan does not close the rows when it fails.
type lenientRow struct{ pgx.Rows }

func (r lenientRow) Scan(dest ...any) error {
	return pgx.ScanRow(r.Conn().TypeMap(), r.FieldDescriptions(), r.RawValues(), dest...)
}

// describe names the row by its value in a column.
func (r lenientRow) describe(column string) string {
	dest := make([]any, len(r.FieldDescriptions()))
	var value sql.NullString
	for i, field := range r.FieldDescriptions() {
		if field.Name == column {
			dest[i] = &value
		}
	}
	if r.Scan(dest...) != nil || !value.Valid {
		return fmt.Sprintf("one whose %s is NULL or cannot be shown", column)
	}
	return fmt.Sprintf("the one whose %s is %.200q", column, value.String)
}
