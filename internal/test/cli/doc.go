// Package cli tests cmd/sexton as a process, on Postgres.
package cli
