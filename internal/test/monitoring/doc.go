// Package monitoring runs the examples as real processes, and the monitoring
// packages and their deployment files against Postgres, Prometheus and Alertmanager's tools.
package monitoring
