// Package migrators tests Sexton's migration files with goose, golang-migrate, Atlas and sqlc.
// It is a module of its own, so that none of them is a requirement of Sexton.
package migrators
