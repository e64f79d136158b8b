package pgserver

import (
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/jackc/pgx/v5"
)

// StartCitus starts a Citus cluster in the database "postgres", and returns its nodes, the coordinator first.
// Each of them holds shards. The Citus extension must be installed in the Postgres that [Start] finds.
func StartCitus(ctx context.Context, cfg Config, workers int) (_ []*Server, err error) {
	settings := map[string]string{
		"shared_preload_libraries":           "citus",
		"citus.enable_statistics_collection": "off",
		"citus.local_hostname":               loopback,
	}
	maps.Copy(settings, cfg.Settings)
	var nodes []*Server
	defer func() {
		if err != nil {
			for _, node := range nodes {
				node.Stop()
			}
			err = fmt.Errorf("start a Citus cluster: %w", err)
		}
	}()
	for i := range 1 + workers {
		node, err := Start(ctx, Config{Settings: settings})
		if err != nil {
			return nil, err
		}
		nodes = append(nodes, node)
		join := "select citus_add_node('%[1]s', %[2]d)"
		if i == 0 {
			join = "select citus_set_coordinator_host('%[1]s', %[2]d)"
		}
		if err := errors.Join(node.exec(ctx, "create extension citus"), nodes[0].exec(ctx, fmt.Sprintf(join, loopback, node.port))); err != nil {
			return nil, err
		}
	}
	return nodes, nodes[0].exec(ctx, fmt.Sprintf("select citus_set_node_property('%s', %d, 'shouldhaveshards', true)", loopback, nodes[0].port))
}

func (s *Server) exec(ctx context.Context, sql string) error {
	conn, err := pgx.Connect(ctx, s.URL("postgres"))
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, sql)
	return errors.Join(err, conn.Close(ctx))
}
