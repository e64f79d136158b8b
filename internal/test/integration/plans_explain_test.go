package integration

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sexton/sexton/internal/test/pgtest"
	"github.com/sexton/sexton/store"
	"github.com/sexton/sexton/store/storetest"
)

type planNode struct {
	Type      string `json:"Node Type"`
	Table     string `json:"Relation Name"`
	Index     string `json:"Index Name"`
	Condition string `json:"Index Cond"`
	Plans     []planNode
}

// wholeScans returns the nodes that read all of a table that grows with the tasks.
func (n planNode) wholeScans() (found []string) {
	whole := n.Type == "Seq Scan" || strings.HasPrefix(n.Type, "Index") && n.Condition == ""
	if whole && slices.Contains([]string{"task", "ready", "event", "progress", "expiry", "incident"}, n.Table) {
		found = append(found, fmt.Sprint(n.Type, " of ", n.Table, " ", n.Index))
	}
	for _, child := range n.Plans {
		found = append(found, child.wholeScans()...)
	}
	return found
}

// listings are words from the statements that walk an index from one end, up to a limit.
var listings = []string{"as wanted from", "order by key limit", ".ready order by seq desc limit"}

// The suite reaches every statement, and the server sends each one's plan.
func TestNoStatementOutsideListingsReadsAWholeTable(t *testing.T) {
	server := pgtest.Server(t, map[string]string{"fsync": "off", "session_preload_libraries": "auto_explain", "auto_explain.log_min_duration": "0",
		"auto_explain.log_nested_statements": "on", "auto_explain.log_format": "json", "auto_explain.log_level": "notice"})
	config, err := pgxpool.ParseConfig(server.URL("postgres"))
	require.NoError(t, err)
	var seen, faults sync.Map
	config.MaxConns = 2*schemaShelfSize + 4
	config.ConnConfig.OnNotice = func(_ *pgconn.PgConn, notice *pgconn.Notice) {
		_, text, ok := strings.Cut(notice.Message, "plan:")
		if _, again := seen.LoadOrStore(text, true); !ok || again {
			return
		}
		var explained struct {
			Query string `json:"Query Text"`
			Plan  planNode
		}
		assert.NoError(t, json.Unmarshal([]byte(text), &explained))
		listing := slices.ContainsFunc(listings, func(words string) bool { return strings.Contains(explained.Query, words) })
		if scans := explained.Plan.wholeScans(); scans != nil && !listing && !strings.HasPrefix(explained.Query, "delete from shelf_") {
			faults.Store(fmt.Sprint(scans, " in ", explained.Query), true)
		}
	}
	pool, err := pgxpool.NewWithConfig(t.Context(), config)
	require.NoError(t, err)
	defer pool.Close()

	shelf := newSchemaShelf(pool)
	t.Run("suite", func(t *testing.T) { storetest.Run(t, func(t *testing.T) store.Store { return shelf.lend(t) }) })
	plans := 0
	for range seen.Range {
		plans++
	}
	require.Greater(t, plans, 100)
	for fault := range faults.Range {
		t.Error(fault)
	}
}
